"""Routes that take a file or a large body. They read it only after the key has been checked."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from fieldwise.auth.access import STUDY, Caller, TheStore, guarded
from fieldwise.errors import Invalid, quoted
from fieldwise.files import formats, imports, people, responses
from fieldwise.files.downloads import ExportRequest, download
from fieldwise.files.options import AnswerImport, Encoding, ImportOptions, PoolImport
from fieldwise.files.questionnaires import Questionnaire
from fieldwise.files.tables import File
from fieldwise.http.addresses import base_url
from fieldwise.http.bodies import UPLOAD_BYTES, documented, parse_json
from fieldwise.records.store import StudyReader

router = guarded("files", limit=UPLOAD_BYTES)
readers = guarded("files", "analyst")

_FILE = {"type": "object", "required": ["file"], "properties": {"file": {"type": "string", "format": "binary"}}}


def with_file(body: dict[str, Any] | None = None) -> dict[str, Any]:
    content = body["requestBody"]["content"] if body else {}
    return {"requestBody": {"required": True, "content": content | {"multipart/form-data": {"schema": _FILE}}}}


def is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "")


async def uploaded(request: Request, encoding: str | None) -> File:
    """A multipart `file`, or the body itself."""
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return File(await request.body(), "file", encoding)
    async with request.form(max_files=1, max_fields=10) as form:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise Invalid("attach the file as a multipart field named file", "file")
        for name in form.keys() - {"file"}:
            raise Invalid(f"{quoted(name)}: the form takes only the file; put options in the query string")
        return File(await file.read(), repr(file.filename or "file")[1:-1][:100], encoding)


@router.post(STUDY + "/pool", openapi_extra=with_file(documented(people.Pool)))
async def upload_pool(
    study_id: str, request: Request, store: TheStore, caller: Caller, options: Annotated[PoolImport, Query()]
) -> imports.Report:
    file = await uploaded(request, options.encoding)

    def read(reader: StudyReader) -> imports.Import:
        if not is_json(request):
            return people.pool_from_table(reader, file, options)
        options.require_none_for_json()
        return people.pool(reader.study, people.listed(parse_json(file.data), "people"))

    return await run_in_threadpool(imports.run, store, study_id, read, options, caller.id)


@router.post(STUDY + "/predictions", openapi_extra=with_file(documented(people.Predictions)))
async def supply_predictions(
    study_id: str, request: Request, store: TheStore, caller: Caller, options: Annotated[ImportOptions, Query()]
) -> imports.Report:
    file = await uploaded(request, options.encoding)

    def read(reader: StudyReader) -> imports.Import:
        if not is_json(request):
            return people.predictions_from_table(reader, file, options)
        options.require_none_for_json()
        return people.predictions(reader, people.listed(parse_json(file.data), "predictions"))

    return await run_in_threadpool(imports.run, store, study_id, read, options, caller.id)


@router.post(STUDY + "/responses/import", openapi_extra=with_file())
async def import_answers(
    study_id: str, request: Request, store: TheStore, caller: Caller, options: Annotated[AnswerImport, Query()]
) -> imports.Report:
    """Load answers from a platform's export or a plain table. They are charged like late ones."""
    read = partial(responses.read, file=await uploaded(request, options.encoding), options=options)
    return await run_in_threadpool(imports.run, store, study_id, read, options, caller.id)


@router.post("/v1/questionnaires", openapi_extra=with_file())
async def read_questionnaire(
    request: Request,
    encoding: Annotated[Encoding, Query()] = None,
    rotate: Annotated[list[str] | None, Query(description="none, or the only modules to rotate; repeat it.")] = None,
) -> Questionnaire:
    """Turn a QSF, SurveyJS, CSV or xlsx file into questions for a definition. Nothing is stored."""
    file = await uploaded(request, encoding)

    def read() -> Questionnaire:
        with request.app.state.store.files.take(""):
            return formats.read_questionnaire(file.data, file.name, encoding, rotate or ())

    return await run_in_threadpool(read)


@readers.get(STUDY + "/exports/{name}", response_class=Response)
def export(
    study_id: str,
    name: str,
    request: Request,
    store: TheStore,
    caller: Caller,
    asked: Annotated[ExportRequest, Query()],
) -> Response:
    """A table such as answers-wide.csv, a report such as tables.xlsx, or dataset.zip.

    An analyst's key can read the reports, the estimates and the codebook.
    """
    return download(store, study_id, name, caller, asked, base_url(request))
