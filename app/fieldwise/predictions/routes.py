"""Routes for previewing, forecasting and retrying predictions."""

from typing import Any

from fieldwise.auth.access import STUDY, Caller, TheStore, guarded
from fieldwise.predictions import outbox, service

router = guarded("predictions")


@router.post(STUDY + "/predictions/preview")
def preview_prompt(study_id: str, body: service.Preview, store: TheStore) -> dict[str, Any]:
    """The exact request for a stored person or a made-up one. Nothing is sent to the model."""
    return service.preview(store, study_id, body)


@router.get(STUDY + "/predictions/forecast")
def forecast_cost(study_id: str, store: TheStore) -> dict[str, Any]:
    return service.forecast(store, study_id)


@router.post(STUDY + "/predictions/retry")
def retry_failed(study_id: str, store: TheStore, caller: Caller) -> dict[str, int]:
    return {"retried": outbox.retry_failed(store, study_id, caller.id)}
