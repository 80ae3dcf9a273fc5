"""Routes for analysts."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Query

from fieldwise.analysis import books, differences, forecasts, means, models, schemas, tables, waves, weights
from fieldwise.analysis.disclosure import min_base
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.modelled import check
from fieldwise.auth.access import STUDY, TheCaller, TheStore, guarded
from fieldwise.auth.callers import Caller, Role
from fieldwise.borrowing import stored
from fieldwise.errors import Invalid
from fieldwise.records import frame_cache
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store

router = guarded("estimates", Role.ANALYST)

Request = TypeVar("Request", bound=schemas.MeansRequest)
Reply = TypeVar("Reply", bound=schemas.MeansReply)


def _means(
    analyse: Callable[[Frame, Request, Caller], Reply], store: Store, study_id: str, request: Request, caller: Caller
) -> Reply:
    with frame_cache.with_reader(store, study_id, request.needs_distributions) as (frame, reader):
        reply = analyse(frame, request, caller)
        reply.borrowing = stored.status(reader) if request.borrows else None
    return reply


@router.get(STUDY + "/estimates")
def read_estimates(
    study_id: str, request: Annotated[schemas.EstimatesRequest, Query()], store: TheStore, caller: TheCaller
) -> schemas.Estimates:
    return _means(means.estimates, store, study_id, request, caller)


@router.get(STUDY + "/differences")
def read_differences(
    study_id: str, request: Annotated[schemas.DifferenceRequest, Query()], store: TheStore, caller: TheCaller
) -> schemas.Differences:
    """Between two groups (`where`, `versus`), two questions (`versus_question`) or two waves (`versus_study`)."""
    if request.versus_study:
        return waves.differences(store, study_id, request, caller)
    if request.reworded:
        raise Invalid("it is for comparing waves; add versus_study, or leave it out", "reworded")
    return _means(differences.differences, store, study_id, request, caller)


@router.get(STUDY + "/trend")
def read_trend(
    study_id: str, request: Annotated[schemas.TrendRequest, Query()], store: TheStore, caller: TheCaller
) -> books.Trend:
    """This wave and all those that it follows, with each change tested."""
    return waves.trend(store, study_id, request, caller)


@router.get(STUDY + "/tables")
def read_tables(
    study_id: str, request: Annotated[books.TablesRequest, Query()], store: TheStore, caller: TheCaller
) -> books.Book:
    """Every question by a banner. Without one, it is the topline."""
    return tables.read(store, study_id, request, caller)


@router.get(STUDY + "/modelled-check")
def check_modelled(
    study_id: str, request: Annotated[books.TablesRequest, Query()], store: TheStore, caller: TheCaller
) -> check.ModelledCheck:
    """How much closer this table's modelled figures come than its ordinary ones, on people who are held out."""
    with frame_cache.reading(store, study_id, distributions=True) as frame:
        return check.check(frame, request, caller)


@router.get(STUDY + "/weighting")
def read_weighting(
    study_id: str, request: Annotated[schemas.WeightsRequest, Query()], store: TheStore, caller: TheCaller
) -> schemas.WeightsReport:
    with frame_cache.reading(store, study_id) as frame:
        return weights.report(Variables(frame, min_base(frame.study, caller)), request)


@router.get(STUDY + "/regression")
def read_regression(
    study_id: str, request: Annotated[schemas.RegressionRequest, Query()], store: TheStore, caller: TheCaller
) -> schemas.FittedModel:
    with frame_cache.reading(store, study_id, request.kind == "logistic" or bool(request.option)) as frame:
        return models.regression(frame, request, caller)


@router.get(STUDY + "/conjoint")
def read_partworths(
    study_id: str, request: Annotated[schemas.ModelRequest, Query()], store: TheStore, caller: TheCaller
) -> schemas.Conjoints:
    with frame_cache.reading(store, study_id) as frame:
        return models.conjoints(frame, request, caller)


@router.get(STUDY + "/forecast")
def forecast_budget(
    study_id: str, request: Annotated[schemas.ForecastRequest, Query()], store: TheStore, caller: TheCaller
) -> schemas.Forecast:
    """What it will take to bring every 95% interval within a margin."""
    with frame_cache.with_reader(store, study_id, distributions=True) as (frame, reader):
        return forecasts.forecast(reader, frame, request, caller)
