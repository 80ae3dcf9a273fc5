"""Send a file. It is made whole first, so that no connection or lock is held at a client's pace."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from starlette.responses import StreamingResponse

from fieldwise.errors import Unavailable

IN_MEMORY_BYTES = 4 * 2**20
NO_ROOM = "the file cannot be written to the service's temporary folder; free some of its disk, and try again"
MEDIA = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "md": "text/markdown; charset=utf-8",
    "sav": "application/x-spss-sav",
    "zip": "application/zip",
    "jsonl": "application/jsonl",
}


def attachment(chunks: Iterable[bytes], name: str) -> StreamingResponse:
    """Make a file whole, and then send it.

    So a failure is an error reply, and a client can tell if it was cut short.
    """
    try:
        with ExitStack() as cleanup:
            file = cleanup.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES))
            for chunk in chunks:
                file.write(chunk)
            size = file.tell()
            file.seek(0)
            cleanup.pop_all()
    except OSError as error:
        raise Unavailable(NO_ROOM) from error

    def parts() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(2**18), b"")

    headers = {"content-disposition": f'attachment; filename="{name}"', "cache-control": "no-store"}
    return StreamingResponse(parts(), 200, headers | {"content-length": str(size)}, MEDIA[name.rpartition(".")[2]])
