"""Routes for coding open answers. They show people's own words, so an analyst's key has none of them."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from fieldwise.auth.access import STUDY, TheCaller, TheStore, guarded
from fieldwise.auth.callers import Role
from fieldwise.coding import checks, codeframes, drafting, handing_out, listing, progress, schemas, supplying, uploads
from fieldwise.coding.codeframes import Change
from fieldwise.errors import Invalid, validated
from fieldwise.http.bodies import UPLOAD_BYTES, documented, parse_json
from fieldwise.http.replies import Outcome
from fieldwise.spreadsheets.uploads import Encoding, is_json, uploaded, with_file
from fieldwise.values import NO_MODEL, Name, Schema

router = guarded("open answers", limit=UPLOAD_BYTES)
checkers = guarded("open answers", Role.CHECKER)

QUESTION = STUDY + "/coding/{question:path}"
Margin = Annotated[float | None, Query(ge=0.0001, lt=1, description="By default the study's target_margin, or 0.05.")]
USUAL_DRAFT = schemas.DraftRequest()
ONE_CHECK = schemas.NextChecks()
TheEncoding = Annotated[Encoding, Query()]


class CodeframeOptions(Schema):
    dry_run: bool = Field(False, description="Say what it would do and cost, and change nothing.")
    model: Name | None = Field(None, description="With a file, and `none` for null. JSON has its own.")
    encoding: Encoding = None


@router.post(QUESTION + "/draft")
def draft_codeframe(
    study_id: str, question: str, store: TheStore, caller: TheCaller, body: schemas.DraftRequest = USUAL_DRAFT
) -> schemas.Drafted:
    """Send a sample of the answers to a model, which proposes a codeframe. The codeframe is not stored."""
    return drafting.draft(store, study_id, question, body, caller.id)


@router.post(QUESTION + "/merge")
def merge_codes(
    study_id: str, question: str, body: schemas.Merge, store: TheStore, caller: TheCaller
) -> schemas.Changed:
    return codeframes.merge(store, study_id, question, body, Change(caller.id))


@checkers.post(QUESTION + "/codes", status_code=201)
def add_code(
    study_id: str, question: str, body: schemas.NewCode, store: TheStore, caller: TheCaller
) -> schemas.Changed:
    """The new code is the last."""
    return codeframes.add(store, study_id, question, body, caller.id)


@router.post(QUESTION + "/predictions", openapi_extra=with_file(documented(schemas.Supply)))
async def supply_codes(
    study_id: str, question: str, request: Request, store: TheStore, caller: TheCaller, encoding: TheEncoding = None
) -> schemas.Stored:
    """A model's codes, as JSON or as a table."""
    if not is_json(request):
        file = await uploaded(request, encoding)
        return await run_in_threadpool(uploads.codes, store, study_id, question, file, True, caller)
    body = await request.body()

    def supply() -> schemas.Stored:
        supplied = validated(schemas.Supply, parse_json(body)).predictions
        return supplying.supply(store, study_id, question, supplied, caller.id)

    return await run_in_threadpool(supply)


@router.post(QUESTION + "/checks", openapi_extra=with_file())
async def upload_checks(
    study_id: str, question: str, request: Request, store: TheStore, caller: TheCaller, encoding: TheEncoding = None
) -> schemas.Stored:
    """People's codes, as a table."""
    file = await uploaded(request, encoding)
    return await run_in_threadpool(uploads.codes, store, study_id, question, file, False, caller)


@router.get(QUESTION + "/answers")
def list_coded_answers(
    study_id: str,
    question: str,
    store: TheStore,
    code: Annotated[int | None, Query(description="Only those that have this code.")] = None,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> schemas.CodedAnswerList:
    return listing.coded_answers(store, study_id, question, code, offset, limit)


@router.put(QUESTION, openapi_extra=with_file(documented(schemas.SetCoding)))
async def set_coding(
    study_id: str,
    question: str,
    request: Request,
    store: TheStore,
    caller: TheCaller,
    options: Annotated[CodeframeOptions, Query()],
) -> schemas.Changed:
    """Set the codeframe, as JSON or as a table. Naming one of the operator's models starts sending it the answers."""
    how = Change(caller.id, options.dry_run)
    if not is_json(request):
        file = await uploaded(request, options.encoding)
        model: dict[str, object] = (
            {"model": None if options.model == NO_MODEL else options.model} if options.model else {}
        )
        return await run_in_threadpool(uploads.codeframe, store, study_id, question, file, model, how)
    if options.model:
        raise Invalid("with JSON, it goes in the body", "model")
    body = await request.body()
    wanted = await run_in_threadpool(lambda: validated(schemas.SetCoding, parse_json(body)))
    return await run_in_threadpool(codeframes.put, store, study_id, question, wanted, how)


@router.delete(QUESTION)
def remove_coding(study_id: str, question: str, store: TheStore, caller: TheCaller) -> Outcome:
    """Remove the codeframe, the model's codes and the checks. This cannot be undone."""
    codeframes.remove(store, study_id, question, caller.id)
    return Outcome(status="deleted")


@checkers.get(STUDY + "/coding")
def list_codings(study_id: str, store: TheStore, margin: Margin = None) -> schemas.Codings:
    return schemas.Codings(questions=progress.read(store, study_id, None, margin))


@checkers.get(QUESTION)
def read_coding(study_id: str, question: str, store: TheStore, margin: Margin = None) -> schemas.Progress:
    """The codeframe, the margin so far, the checks that are still needed, and where the model goes wrong."""
    return progress.read(store, study_id, question, margin)[0]


@checkers.post(STUDY + "/checks/next", response_model_exclude_none=True)
def next_checks(study_id: str, store: TheStore, body: schemas.NextChecks = ONE_CHECK) -> schemas.Handed:
    """Nobody else is given these answers for ten minutes. Check them all, and in this order."""
    editions = {name: coding.edition for name, coding in store.study(study_id).codings.by_question.items()}
    return schemas.Handed(answers=handing_out.next_answers(store, study_id, body), editions=editions)


@checkers.post(STUDY + "/checks/undo", response_model_exclude_none=True)
def undo_check(study_id: str, body: schemas.OfAnswer, store: TheStore, caller: TheCaller) -> schemas.ToCheck:
    return checks.undo(store, study_id, body, caller)


@checkers.post(STUDY + "/checks")
def submit_checks(study_id: str, body: schemas.NewChecks, store: TheStore, caller: TheCaller) -> schemas.Stored:
    return checks.submit(store, study_id, body.checks, caller)
