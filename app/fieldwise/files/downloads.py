"""Send an export. CSV streams as it is read; the other formats are built in a temporary file first."""

import tempfile
import zipfile
from collections.abc import Callable, Generator
from itertools import chain
from pathlib import Path
from typing import Any

from starlette.background import BackgroundTask
from starlette.responses import StreamingResponse

from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.auth.service import Key
from fieldwise.db.engine import to_json
from fieldwise.errors import Invalid, NotFound
from fieldwise.files import exports, writers
from fieldwise.questionnaire.question import ExportColumn
from fieldwise.records import frames
from fieldwise.records.store import Store, StudyReader

MEDIA = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "sav": "application/x-spss-sav",
}
DATASET = "dataset.zip"


def download(store: Store, study_id: str, name: str, caller: Key, request: EstimatesRequest) -> StreamingResponse:
    table, _, kind = name.rpartition(".")
    if name != DATASET and not (table in exports.NAMES and kind in MEDIA):
        raise NotFound(f"choose {DATASET}, or one of {', '.join(exports.NAMES)} with .csv, .xlsx or .sav", "name")
    caller.require(("analyst",) if table in exports.AGGREGATES else (), study_id)
    if table == "estimates":
        with frames.reading(store, study_id, request.needs_distributions) as frame:
            chunks = _written(exports.estimates(estimates(frame, request, caller).estimates), kind)
    elif table == "borrowed":
        chunks = _written(exports.borrowed(store, study_id, request), kind)
    elif unused := request.model_dump(exclude_defaults=True):
        raise Invalid(
            f"{next(iter(unused))}: only estimates and borrowed take it, so {name} would not follow it; leave it out"
        )
    else:
        chunks = _chunks(store, study_id, table, kind)
    first = next(chunks)  # so that a failure is still an error reply, and not a file cut short
    headers = {"content-disposition": f'attachment; filename="{study_id}-{name}"', "cache-control": "no-store"}
    return StreamingResponse(
        chain([first], chunks), 200, headers, MEDIA.get(kind, "application/zip"), BackgroundTask(chunks.close)
    )


def _chunks(store: Store, study_id: str, table: str, kind: str) -> Generator[bytes]:
    if kind == "csv":
        with store.read(study_id) as reader:
            yield from writers.csv_chunks(exports.TABLES[table](reader))
        return

    def write(path: Path) -> None:
        with store.read(study_id) as reader:
            if kind == "zip":
                _write_dataset(path, reader)
            else:
                _write(
                    path,
                    exports.TABLES[table](reader),
                    exports.answer_columns(reader.study) if table in ("answers-wide", "answers-marked") else [],
                )

    yield from _through_file(write, kind)


def _written(rows: exports.Rows, kind: str) -> Generator[bytes]:
    yield from writers.csv_chunks(rows) if kind == "csv" else _through_file(lambda path: _write(path, rows, []), kind)


def _through_file(write: Callable[[Path], None], kind: str) -> Generator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / f"export.{kind}")
        with path.open("rb") as file:
            yield from iter(lambda: file.read(2**16), b"")


def _write(path: Path, rows: exports.Rows, described: list[ExportColumn]) -> None:
    if path.suffix == ".xlsx":
        writers.write_xlsx(path, rows)
    else:
        writers.write_sav(path, rows, described)


def _write_dataset(path: Path, reader: StudyReader) -> None:
    study, questions = reader.study, []
    for number, question in study.predicted.items():
        fields: dict[str, Any] = question.written | (
            {"seconds": round(study.seconds[number], 2)} if study.is_interview else {}
        )
        # A blank in the dataset says who was not eligible, so its questions need no logic.
        fields["options"] = [_without(each, "ask_if", "specify") for each in fields.get("options", [])]
        questions.append(
            _without(fields, "ask_if", "fills", *(name for name in ("cost", "options") if not fields.get(name)))
        )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("questions.json", to_json(questions))
        for name, rows in exports.dataset(reader).items():
            with archive.open(name, "w", force_zip64=True) as file:
                file.writelines(writers.csv_chunks(rows))


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
