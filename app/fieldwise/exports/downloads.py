"""Send an export. It takes a turn while it is made, and none while it is sent."""

import tempfile
import zipfile
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.responses import StreamingResponse
from xlsxwriter.exceptions import FileCreateError

from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest, WeightsRequest
from fieldwise.auth.callers import Caller, Role
from fieldwise.db.engine import to_json
from fieldwise.errors import Invalid, NotFound
from fieldwise.exports import data_tables, wide
from fieldwise.http.attachments import attachment
from fieldwise.questionnaire.question import ExportColumn
from fieldwise.records import frame_cache
from fieldwise.records.store import Store, StudyReader
from fieldwise.reports import methods, reproducing, workbook
from fieldwise.spreadsheets import writing
from fieldwise.values import Schema

DATASET = "dataset.zip"
REPORTS = ("tables.xlsx", "topline.xlsx", "methods.md", "reproduce.md")

Request = TypeVar("Request", bound=BaseModel)


class ExportRequest(EstimatesRequest, TablesRequest):
    def only(self, kind: type[Request], name: str) -> Request:
        for field in self.model_dump(exclude_defaults=True).keys() - kind.model_fields.keys():
            raise Invalid(f"{name} would not follow it; leave it out", field)
        return kind.model_validate(self.model_dump(include=set(kind.model_fields)))


def download(
    store: Store, study_id: str, name: str, caller: Caller, request: ExportRequest, base_url: str
) -> StreamingResponse:
    table, _, kind = name.rpartition(".")
    if name not in (DATASET, *REPORTS) and not (table in data_tables.NAMES and kind in ("csv", "xlsx", "sav")):
        others = ", ".join((*REPORTS, DATASET))
        raise NotFound(f"choose {others}, or one of {', '.join(data_tables.NAMES)} with .csv, .xlsx or .sav", "name")
    caller.require((Role.ANALYST,) if table in data_tables.AGGREGATES or name in REPORTS else (), study_id)
    if name in REPORTS:
        chunks = _report(store, study_id, table, request.only(TablesRequest, name), caller)
    elif table == "estimates":
        with frame_cache.reading(store, study_id, request.needs_distributions) as frame:
            rows = estimates(frame, request.only(EstimatesRequest, name), caller).estimates
        chunks = _written(data_tables.estimates(rows), kind)
    elif table == "borrowed":
        with store.files.take(study_id):
            chunks = _written(data_tables.borrowed(store, study_id, request.only(EstimatesRequest, name)), kind)
    else:
        request.only(WeightsRequest if table in wide.SKIPPED else Schema, name)
        chunks = _chunks(store, study_id, table, kind, request, base_url)
    with store.files.take(study_id), closing(chunks):
        return attachment(chunks, f"{study_id}-{name}")


def _report(store: Store, study_id: str, name: str, request: TablesRequest, caller: Caller) -> Generator[bytes]:
    if name == "methods":
        yield methods.statement(store, study_id, request, caller).encode()
    elif name == "reproduce":
        yield reproducing.page(store, study_id, request, caller).encode()
    else:
        yield from through_file(lambda path: workbook.save(path, store, study_id, request, caller, name), "xlsx")


def _chunks(
    store: Store, study_id: str, table: str, kind: str, request: WeightsRequest, base_url: str
) -> Generator[bytes]:
    def contents(reader: StudyReader) -> tuple[data_tables.Rows, list[ExportColumn]]:
        """The rows, and the columns that have labels."""
        if table in wide.SKIPPED:
            data = wide.Wide(reader, table, request)
            return data.rows(), data.described
        return data_tables.links(reader, base_url) if table == "links" else data_tables.TABLES[table](reader), []

    def write(path: Path) -> None:
        with store.read(study_id) as reader:
            if kind == "zip":
                _write_dataset(path, reader)
            else:
                _write(path, *contents(reader))

    if kind == "csv":
        with store.read(study_id) as reader:
            yield from writing.csv_chunks(contents(reader)[0])
    else:
        yield from through_file(write, kind)


def _written(rows: data_tables.Rows, kind: str) -> Generator[bytes]:
    yield from writing.csv_chunks(rows) if kind == "csv" else through_file(lambda path: _write(path, rows, []), kind)


def through_file(write: Callable[[Path], None], kind: str) -> Generator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            write(path := Path(folder) / f"export.{kind}")
        except FileCreateError as error:
            raise OSError from error
        with path.open("rb") as file:
            yield from iter(lambda: file.read(2**16), b"")


def _write(path: Path, rows: data_tables.Rows, described: list[ExportColumn]) -> None:
    if path.suffix == ".xlsx":
        writing.write_xlsx(path, rows)
    else:
        writing.write_sav(path, rows, described)


def _write_dataset(path: Path, reader: StudyReader) -> None:
    study = reader.study
    questions = []
    for number, question in study.predicted.items():
        fields: dict[str, Any] = question.written | (
            {"seconds": round(study.seconds[number], 2)} if study.is_interview else {}
        )
        # A blank in the dataset says who was not eligible, so its questions need no logic.
        fields["options"] = [_without(option, "ask_if", "specify") for option in fields.get("options", [])]
        questions.append(
            _without(fields, "ask_if", "fills", *(name for name in ("cost", "options") if not fields.get(name)))
        )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("questions.json", to_json(questions))
        for name, rows in data_tables.dataset(reader).items():
            with archive.open(name, "w", force_zip64=True) as file:
                file.writelines(writing.csv_chunks(rows))


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
