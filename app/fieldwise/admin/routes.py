"""Routes for creating, reading and changing studies."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, RootModel
from starlette.concurrency import run_in_threadpool

from fieldwise.admin import erasure, loading, previews, quality, rechecks, rehearsal, service, waves
from fieldwise.admin.status import Status, status
from fieldwise.auth.access import STUDY, TheCaller, TheStore, guarded
from fieldwise.auth.callers import Role
from fieldwise.errors import validated
from fieldwise.exports import texts
from fieldwise.fielding.schemas import Excluded
from fieldwise.http.bodies import UPLOAD_BYTES, documented
from fieldwise.http.replies import Outcome
from fieldwise.imports import margins
from fieldwise.predictions import retrying
from fieldwise.records import removal
from fieldwise.records.store import Store
from fieldwise.spreadsheets.uploads import Encoding, uploaded, with_file
from fieldwise.studies import commands, wording
from fieldwise.studies.definitions import Definition, State
from fieldwise.studies.replies import AuditLog, StudyList, StudyReply
from fieldwise.studies.words import WORDS
from fieldwise.values import Name

router = guarded("studies")
uploads = guarded("files", limit=UPLOAD_BYTES)
readers = guarded("studies", Role.ANALYST)


class NewStudy(Definition):
    draft: bool = Field(False, description="A draft takes no respondents until it is launched.")
    encoding: Encoding = Field(None, description="As a reader's reply has it. It says nothing about the study.")

    @property
    def definition(self) -> Definition:
        return Definition.model_construct(**{name: value for name, value in self if name in Definition.model_fields})


@router.post("/v1/studies", status_code=201, response_model_exclude_none=True)
def create_study(study: NewStudy, store: TheStore, caller: TheCaller) -> StudyReply:
    return service.create(store, study.definition, caller.id, study.draft)


@uploads.post("/v1/data-files", status_code=201, openapi_extra=with_file())
async def load_data_file(
    request: Request, response: Response, store: TheStore, caller: TheCaller, asked: Annotated[loading.Load, Query()]
) -> loading.Loaded:
    """Make a closed study from an SPSS, Stata, CSV or xlsx file of answers, and say how each column was read."""
    response.status_code = 200 if asked.dry_run else 201
    return await run_in_threadpool(loading.load, store, await uploaded(request, asked.encoding), asked, caller.id)


class Draft(NewStudy):
    """As it was read, or as it would be created."""

    draft: Literal[True] = True
    state: Literal["draft"] = Field("draft", exclude=True)


@router.put(STUDY, response_model_exclude_none=True)
def replace_draft(study_id: str, study: Draft, store: TheStore, caller: TheCaller) -> StudyReply:
    return service.replace(store, study_id, study.definition, caller.id)


@router.post(STUDY + "/next-wave", status_code=201, response_model_exclude_none=True)
def copy_study(study_id: str, wave: waves.NextWave, store: TheStore, caller: TheCaller) -> StudyReply:
    """A draft with the same definition, which follows this study."""
    return waves.next_wave(store, study_id, wave, caller.id)


@router.post(STUDY + "/test-copy", status_code=201, response_model_exclude_none=True)
def make_test_copy(study_id: str, store: TheStore, caller: TheCaller) -> StudyReply:
    """A throw-away copy, filled with made-up respondents who answer at random."""
    return rehearsal.rehearse(store, study_id, caller.id)


@router.post(STUDY + "/wording")
def correct_wording(study_id: str, command: wording.Reword, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/ordered")
def set_ordered(study_id: str, command: commands.SetOrdered, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/aliases")
def add_aliases(study_id: str, command: wording.AddAliases, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/recheck")
def recheck_respondents(study_id: str, store: TheStore, caller: TheCaller) -> rechecks.Rechecked:
    """Put every stored respondent through the study's logic, screeners and quotas again."""
    return rechecks.everyone(store, study_id, caller.id)


class Population(BaseModel):
    population: dict[str, dict[str, float]]
    ignored_columns: list[str]


@router.post(STUDY + "/population", openapi_extra=with_file())
async def upload_population(
    study_id: str, request: Request, store: TheStore, caller: TheCaller, encoding: Annotated[Encoding, Query()] = None
) -> Population:
    """Replace the margins with those of a table."""
    file = await uploaded(request, encoding)

    def load() -> Population:
        margins_read, unread = margins.read(store.study(study_id).variables, file)
        service.run(store, study_id, validated(commands.SetVariables, {"population": margins_read}), caller.id)
        return Population(population=margins_read, ignored_columns=unread)

    return await run_in_threadpool(load)


@router.get(STUDY + "/texts")
def read_texts(study_id: str, store: TheStore, question: Annotated[list[Name] | None, Query()] = None) -> texts.Texts:
    """Open answers can name people, so an analyst's key cannot read them."""
    with store.files.take(study_id), store.read(study_id) as reader:
        return texts.by_question(reader, question or [])


@readers.get("/v1/studies")
def list_studies(store: TheStore, caller: TheCaller) -> StudyList:
    return StudyList(studies=service.listing(store, caller.study))


@readers.get(STUDY, response_model_exclude_none=True)
def read_study(study_id: str, store: TheStore) -> StudyReply:
    """The definition as it stands now, and the state."""
    return service.read(store, study_id)


@readers.get(STUDY + "/status")
def read_status(study_id: str, store: TheStore) -> Status:
    return status(store, study_id)


@router.patch(
    STUDY,
    response_model_exclude_none=True,
    openapi_extra=documented(commands.ChangeSettings, "application/merge-patch+json"),
)
def adjust_study(study_id: str, command: commands.ChangeSettings, store: TheStore, caller: TheCaller) -> StudyReply:
    """A JSON Merge Patch. A new model, instructions or history size starts a new predictor version."""
    service.run(store, study_id, command, caller.id)
    return service.read(store, study_id)


@router.delete(STUDY)
def delete_study(study_id: str, store: TheStore) -> Outcome:
    """Remove the study and all its data. This cannot be undone."""
    removal.delete(store, study_id)
    return Outcome(status="deleted")


@router.delete(STUDY + "/respondents/{respondent_id:path}")
def erase_respondent(
    study_id: str, respondent_id: str, store: TheStore, caller: TheCaller, response: Response
) -> Outcome:
    """Remove everything about the person but what they cost, and refuse their id from now on.

    202 and `erasing` mean that a long read keeps copies in SQLite's log. They go by themselves when it ends.
    """
    if erasure.erase(store, study_id, respondent_id, caller.id):
        return Outcome(status="erased")
    response.status_code = 202
    return Outcome(status="erasing")


def _changed(store: Store, study_id: str, command: commands.Command, actor: str) -> Status:
    service.run(store, study_id, command, actor)
    return status(store, study_id)


@router.post(STUDY + "/budget")
def set_budget(study_id: str, command: commands.SetBudget, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/weights")
def set_weights(study_id: str, command: commands.SetWeights, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/costs")
def set_costs(study_id: str, command: commands.SetCosts, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/questions")
def add_questions(study_id: str, command: commands.AddQuestions, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/quotas")
def set_quotas(study_id: str, command: commands.SetQuotas, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.post(STUDY + "/quotas/from-population")
def make_quotas(study_id: str, command: commands.QuotasFromPopulation, store: TheStore, caller: TheCaller) -> Status:
    return _changed(store, study_id, command, caller.id)


@router.get(STUDY + "/quality")
def list_suspects(study_id: str, store: TheStore) -> quality.Suspects:
    """Completes that were too fast, or gave the same answer throughout."""
    with store.files.take(study_id), store.read(study_id) as reader:
        return quality.suspects(reader)


@router.post(STUDY + "/quality/exclude")
def exclude_suspects(study_id: str, body: quality.ExcludeSuspects, store: TheStore, caller: TheCaller) -> Excluded:
    return quality.exclude(store, study_id, body, caller.id)


class Words(RootModel[dict[str, str]]):
    """By name."""


@router.get("/v1/words")
def list_words() -> Words:
    """The built-in words of the respondent's pages, which a study's `link.words` can replace."""
    return Words(WORDS)


def _state_route(action: str, state: State) -> None:
    @router.post(f"{STUDY}/{action}", name=f"{action}_study")
    def set_state(study_id: str, store: TheStore, caller: TheCaller) -> Status:
        service.set_state(store, study_id, state, caller.id, launch=action == "launch")
        return status(store, study_id)


_state_route("launch", "open")
_state_route("pause", "paused")
_state_route("resume", "open")
_state_route("close", "closed")


@router.get(STUDY + "/audit")
def read_audit_log(study_id: str, store: TheStore) -> AuditLog:
    return AuditLog(entries=service.audit_log(store, study_id))


@router.post(STUDY + "/predictions/preview")
def preview_prompt(study_id: str, body: previews.Preview, store: TheStore) -> previews.PromptPreview:
    """The exact request for a stored person or a made-up one. Nothing is sent to the model."""
    return previews.preview(store, study_id, body)


@router.get(STUDY + "/predictions/forecast")
def forecast_cost(study_id: str, store: TheStore) -> previews.CostForecast:
    return previews.forecast(store, study_id)


class Retried(BaseModel):
    retried: int


@router.post(STUDY + "/predictions/retry")
def retry_failed(study_id: str, store: TheStore, caller: TheCaller) -> Retried:
    return Retried(retried=retrying.retry_failed(store, study_id, caller.id))
