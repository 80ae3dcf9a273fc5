"""The routes that price a study's next wave."""

from fieldwise.auth.access import STUDY, TheStore, guarded
from fieldwise.errors import Invalid
from fieldwise.planning import service
from fieldwise.planning.schemas import PilotCost, PlanRequest, PricedPlan

router = guarded("planning")


@router.post(STUDY + "/plan")
def plan_next_wave(study_id: str, request: PlanRequest, store: TheStore) -> PricedPlan:
    """The cheapest design that reaches some margins, from this study's answers. Nothing is stored."""
    return service.plan(store, study_id, request)


@router.post(STUDY + "/plan/pilot-cost")
def price_pilot(study_id: str, request: PlanRequest, store: TheStore) -> PilotCost:
    """What that plan's pilot would cost. No model is called."""
    if not request.model:
        raise Invalid("name the model to try", "model")
    return service.pilot_cost(store, study_id, request, request.model)
