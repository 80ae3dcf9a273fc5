"""Send an export. It takes a turn while it is made, and none while it is sent."""

import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel
from starlette.responses import StreamingResponse
from xlsxwriter.exceptions import FileCreateError

from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest, WeightsRequest
from fieldwise.auth.callers import Caller, Role
from fieldwise.errors import Invalid, NotFound
from fieldwise.exports import data_tables, dataset, wide
from fieldwise.exports.codes import Codes
from fieldwise.exports.respondents import Respondents
from fieldwise.http.attachments import attachment
from fieldwise.questionnaire.question import ExportColumn
from fieldwise.records import frame_cache
from fieldwise.records.store import Store
from fieldwise.reports import methods, reproducing, workbook
from fieldwise.spreadsheets import spss, writing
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
    if kind == "zip":
        with frame_cache.for_a_file(store, study_id, Respondents) as respondents:
            yield from through_file(lambda path: dataset.write(path, respondents), kind)
    elif table == "codes":
        with frame_cache.for_a_file(store, study_id, Codes) as codes:
            yield from _written(codes.table(), kind)
    elif table in wide.SKIPPED:
        with frame_cache.for_a_file(store, study_id, partial(wide.Wide, name=table, request=request)) as data:
            yield from _written(data.table(), kind, data.described)
    else:
        with store.read(study_id) as reader:
            rows = data_tables.links(reader, base_url) if table == "links" else data_tables.TABLES[table](reader)
            yield from _written(rows, kind)


def _written(table: writing.Table, kind: str, described: Sequence[ExportColumn] = ()) -> Generator[bytes]:
    """Write a table in one format. `described` are the columns that have labels."""
    if kind == "csv":
        yield from writing.csv_chunks(table)
    elif kind == "xlsx":
        yield from through_file(lambda path: writing.write_xlsx(path, table), kind)
    else:
        yield from through_file(lambda path: spss.write_sav(path, table, described), kind)


def through_file(write: Callable[[Path], None], kind: str) -> Generator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            write(path := Path(folder) / f"export.{kind}")
        except FileCreateError as error:
            raise OSError from error
        with path.open("rb") as file:
            yield from iter(lambda: file.read(2**16), b"")
