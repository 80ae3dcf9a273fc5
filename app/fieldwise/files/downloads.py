"""Send an export. CSV streams as it is read; the other formats are built in a temporary file first."""

import tempfile
import zipfile
from collections.abc import Generator
from itertools import chain
from pathlib import Path

from starlette.background import BackgroundTask
from starlette.responses import StreamingResponse

from fieldwise.auth.service import Key
from fieldwise.db.engine import to_json
from fieldwise.errors import NotFound
from fieldwise.files import exports, writers
from fieldwise.records.store import Store, View

MEDIA = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "sav": "application/x-spss-sav",
}
DATASET = "dataset.zip"


def download(store: Store, study_id: str, name: str, caller: Key) -> StreamingResponse:
    table, _, kind = name.rpartition(".")
    if name != DATASET and not (table in exports.TABLES and kind in MEDIA):
        raise NotFound(f"name: choose {DATASET}, or one of {', '.join(exports.TABLES)} with .csv, .xlsx or .sav")
    caller.require(("analyst",) if table in exports.AGGREGATES else (), study_id)
    chunks = _chunks(store, study_id, table, kind)
    first = next(chunks)  # so that a failure is still an error reply, and not a file cut short
    headers = {"content-disposition": f'attachment; filename="{study_id}-{name}"', "cache-control": "no-store"}
    return StreamingResponse(
        chain([first], chunks), 200, headers, MEDIA.get(kind, "application/zip"), BackgroundTask(chunks.close)
    )


def _chunks(store: Store, study_id: str, table: str, kind: str) -> Generator[bytes]:
    if kind == "csv":
        with store.read(study_id) as view:
            yield from writers.csv_chunks(exports.TABLES[table](view))
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"export.{kind}"
        with store.read(study_id) as view:
            if kind == "zip":
                _write_dataset(path, view)
            elif kind == "xlsx":
                writers.write_xlsx(path, exports.TABLES[table](view))
            else:
                writers.write_sav(
                    path, exports.TABLES[table](view), view.study.questions if table == "answers-wide" else []
                )
        with path.open("rb") as file:
            yield from iter(lambda: file.read(2**16), b"")


def _write_dataset(path: Path, view: View) -> None:
    questions = [
        view.study.questions[number].model_dump(mode="json", exclude_defaults=True) for number in view.study.items
    ]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("questions.json", to_json(questions))
        for name, rows in exports.dataset(view).items():
            with archive.open(name, "w", force_zip64=True) as file:
                file.writelines(writers.csv_chunks(rows))
