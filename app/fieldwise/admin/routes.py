"""Routes for creating, reading and changing studies."""

from typing import Annotated, Any

from fastapi import Body, Response

from fieldwise.admin import erasure, previews, service
from fieldwise.admin.status import Status, status
from fieldwise.auth.access import STUDY, Caller, TheStore, guarded
from fieldwise.http.bodies import documented
from fieldwise.predictions import retrying
from fieldwise.records import removal
from fieldwise.studies import schemas

router = guarded("studies")
readers = guarded("studies", "analyst")


@router.post("/v1/studies", status_code=201)
def create_study(definition: schemas.Definition, store: TheStore, caller: Caller) -> dict[str, Any]:
    return service.create(store, definition, caller.id)


@readers.get("/v1/studies")
def list_studies(store: TheStore, caller: Caller) -> schemas.StudyList:
    return schemas.StudyList(studies=service.listing(store, caller.study))


@readers.get(STUDY)
def read_study(study_id: str, store: TheStore) -> dict[str, Any]:
    """The definition as it stands now, and the state."""
    return service.read(store, study_id)


@readers.get(STUDY + "/status")
def read_status(study_id: str, store: TheStore) -> Status:
    return status(store, study_id)


@router.patch(STUDY, openapi_extra=documented(schemas.Adjustable, "application/merge-patch+json"))
def adjust_study(
    study_id: str, patch: Annotated[dict[str, Any], Body()], store: TheStore, caller: Caller
) -> dict[str, Any]:
    """A JSON Merge Patch. A new model, instructions or history size starts a new predictor version."""
    service.adjust(store, study_id, patch, caller.id)
    return service.read(store, study_id)


@router.delete(STUDY)
def delete_study(study_id: str, store: TheStore) -> dict[str, str]:
    """Remove the study and all its data. This cannot be undone."""
    removal.delete(store, study_id)
    return {"status": "deleted"}


@router.delete(STUDY + "/respondents/{respondent_id:path}")
def erase_respondent(
    study_id: str, respondent_id: str, store: TheStore, caller: Caller, response: Response
) -> dict[str, str]:
    """Remove everything about the person but what they cost, and refuse their id from now on.

    202 and `erasing` mean that a long read keeps copies in SQLite's log. They go by themselves when it ends.
    """
    if erasure.erase(store, study_id, respondent_id, caller.id):
        return {"status": "erased"}
    response.status_code = 202
    return {"status": "erasing"}


@router.post(STUDY + "/budget")
def set_budget(study_id: str, change: schemas.BudgetChange, store: TheStore, caller: Caller) -> Status:
    service.set_budget(store, study_id, change.budget, caller.id)
    return status(store, study_id)


@router.post(STUDY + "/weights")
def set_weights(study_id: str, change: schemas.WeightsChange, store: TheStore, caller: Caller) -> Status:
    service.set_weights(store, study_id, change.weights, caller.id)
    return status(store, study_id)


@router.post(STUDY + "/costs")
def set_costs(study_id: str, change: schemas.CostsChange, store: TheStore, caller: Caller) -> Status:
    service.set_costs(store, study_id, change.costs, caller.id)
    return status(store, study_id)


@router.post(STUDY + "/questions")
def add_questions(study_id: str, new: schemas.NewQuestions, store: TheStore, caller: Caller) -> Status:
    service.add_questions(store, study_id, new, caller.id)
    return status(store, study_id)


def _state_route(action: str, state: schemas.State) -> None:
    @router.post(f"{STUDY}/{action}", name=f"{action}_study")
    def set_state(study_id: str, store: TheStore, caller: Caller) -> Status:
        service.set_state(store, study_id, state, caller.id)
        return status(store, study_id)


_state_route("pause", "paused")
_state_route("resume", "open")
_state_route("close", "closed")


@router.get(STUDY + "/audit")
def read_audit_log(study_id: str, store: TheStore) -> schemas.AuditLog:
    return schemas.AuditLog(entries=service.audit_log(store, study_id))


@router.post(STUDY + "/predictions/preview")
def preview_prompt(study_id: str, body: previews.Preview, store: TheStore) -> dict[str, Any]:
    """The exact request for a stored person or a made-up one. Nothing is sent to the model."""
    return previews.preview(store, study_id, body)


@router.get(STUDY + "/predictions/forecast")
def forecast_cost(study_id: str, store: TheStore) -> dict[str, Any]:
    return previews.forecast(store, study_id)


@router.post(STUDY + "/predictions/retry")
def retry_failed(study_id: str, store: TheStore, caller: Caller) -> dict[str, int]:
    return {"retried": retrying.retry_failed(store, study_id, caller.id)}
