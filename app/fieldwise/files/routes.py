"""Routes that take a file or a large body. They read it only after the key has been checked."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from fieldwise.auth.access import STUDY, Caller, TheStore, guarded
from fieldwise.errors import Invalid
from fieldwise.files import formats, imports, people, responses
from fieldwise.files.downloads import download
from fieldwise.http.bodies import UPLOAD_BYTES, documented, parse_json
from fieldwise.records.store import Store, View
from fieldwise.studies.questions import AnswerFormat

router = guarded("files", limit=UPLOAD_BYTES)
readers = guarded("files", "analyst")

IdColumn = Annotated[str | None, Query(min_length=1, max_length=200, description="The file's column of ids.")]
DryRun = Annotated[bool, Query(description="Report what would happen, and store nothing.")]
_FILE = {"type": "object", "required": ["file"], "properties": {"file": {"type": "string", "format": "binary"}}}


def with_file(body: dict[str, Any] | None = None) -> dict[str, Any]:
    content = body["requestBody"]["content"] if body else {}
    return {"requestBody": {"required": True, "content": content | {"multipart/form-data": {"schema": _FILE}}}}


def is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "")


async def uploaded(request: Request) -> tuple[bytes, str]:
    """A multipart `file`, or the body itself."""
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return await request.body(), "file"
    async with request.form(max_files=1, max_fields=10) as form:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise Invalid("file: attach the file as a multipart field named file")
        return await file.read(), repr(file.filename or "file")[1:-1][:100]


async def _import(
    store: Store, study_id: str, read: Callable[[View], imports.Import], actor: str, dry_run: bool
) -> imports.Report:
    def work() -> imports.Report:
        with store.read(study_id) as view:
            plan = read(view)
        return imports.run(store, study_id, plan, actor, dry_run)

    return await run_in_threadpool(work)


@router.post(STUDY + "/pool", openapi_extra=with_file(documented(people.Pool)))
async def upload_pool(
    study_id: str,
    request: Request,
    store: TheStore,
    caller: Caller,
    id_column: IdColumn = None,
    dry_run: DryRun = False,
) -> imports.Report:
    data, name = await uploaded(request)

    def read(view: View) -> imports.Import:
        if is_json(request):
            return people.pool(view.study, people.listed(parse_json(data), "people"))
        return people.pool_from_table(view.study, data, name, id_column)

    return await _import(store, study_id, read, caller.id, dry_run)


@router.post(STUDY + "/predictions", openapi_extra=with_file(documented(people.Predictions)))
async def supply_predictions(
    study_id: str,
    request: Request,
    store: TheStore,
    caller: Caller,
    id_column: IdColumn = None,
    dry_run: DryRun = False,
) -> imports.Report:
    data, name = await uploaded(request)

    def read(view: View) -> imports.Import:
        if is_json(request):
            return people.predictions(view, people.listed(parse_json(data), "predictions"))
        return people.predictions_from_table(view, data, name, id_column)

    return await _import(store, study_id, read, caller.id, dry_run)


@router.post(STUDY + "/responses/import", openapi_extra=with_file())
async def import_answers(
    study_id: str,
    request: Request,
    store: TheStore,
    caller: Caller,
    id_column: IdColumn = None,
    answer_format: AnswerFormat | None = None,
    dry_run: DryRun = False,
) -> imports.Report:
    """Load answers from a Qualtrics export or a plain table. They are charged like late ones."""
    data, name = await uploaded(request)
    return await _import(
        store, study_id, lambda view: responses.read(view, data, name, id_column, answer_format), caller.id, dry_run
    )


@router.post("/v1/questionnaires", openapi_extra=with_file())
async def read_questionnaire(request: Request) -> dict[str, Any]:
    """Turn a QSF, SurveyJS, CSV or xlsx file into questions for a definition. Nothing is stored."""
    return vars(await run_in_threadpool(formats.read_questionnaire, *await uploaded(request)))


@readers.get(STUDY + "/exports/{name}", response_class=Response)
def export(study_id: str, name: str, store: TheStore, caller: Caller) -> Response:
    """A table such as answers-wide.csv, or dataset.zip. An analyst's key can read only estimates and the codebook."""
    return download(store, study_id, name, caller)
