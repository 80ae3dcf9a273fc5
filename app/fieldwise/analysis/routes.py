"""Routes for analysts."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Query

from fieldwise.analysis import differences, forecasts, means, models, schemas
from fieldwise.auth.access import STUDY, Caller, TheStore, guarded
from fieldwise.auth.service import Key
from fieldwise.records import fits, frames
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store

router = guarded("estimates", "analyst")

Request = TypeVar("Request", bound=schemas.MeansRequest)
Reply = TypeVar("Reply", bound=schemas.MeansReply)


def _means(
    analyse: Callable[[Frame, Request, Key], Reply], store: Store, study_id: str, request: Request, caller: Key
) -> Reply:
    with frames.with_reader(store, study_id, request.needs_distributions) as (frame, reader):
        reply = analyse(frame, request, caller)
        reply.borrowing = fits.status(reader) if request.borrows else None
    return reply


@router.get(STUDY + "/estimates")
def read_estimates(
    study_id: str, request: Annotated[schemas.EstimatesRequest, Query()], store: TheStore, caller: Caller
) -> schemas.Estimates:
    return _means(means.estimates, store, study_id, request, caller)


@router.get(STUDY + "/differences")
def read_differences(
    study_id: str, request: Annotated[schemas.DifferenceRequest, Query()], store: TheStore, caller: Caller
) -> schemas.Differences:
    """Between two groups (`where`, `versus`) or two questions (`question`, `versus_question`)."""
    return _means(differences.differences, store, study_id, request, caller)


@router.get(STUDY + "/regression")
def read_regression(
    study_id: str, request: Annotated[schemas.RegressionRequest, Query()], store: TheStore, caller: Caller
) -> schemas.FittedModel:
    with frames.reading(store, study_id, request.kind == "logistic" or bool(request.option)) as frame:
        return models.regression(frame, request, caller)


@router.get(STUDY + "/conjoint")
def read_partworths(
    study_id: str, request: Annotated[schemas.ModelRequest, Query()], store: TheStore, caller: Caller
) -> schemas.Conjoints:
    with frames.reading(store, study_id) as frame:
        return models.conjoints(frame, request, caller)


@router.get(STUDY + "/forecast")
def forecast_budget(
    study_id: str, request: Annotated[schemas.ForecastRequest, Query()], store: TheStore, caller: Caller
) -> schemas.Forecast:
    """What it will take to bring every 95% interval within a margin."""
    with frames.with_reader(store, study_id) as (frame, reader):
        return forecasts.forecast(reader, frame, request, caller)
