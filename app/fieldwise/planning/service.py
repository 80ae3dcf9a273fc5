"""Plan the next wave of a study that the service has."""

from fieldwise.planning import past, words
from fieldwise.planning.pilots import Pilot
from fieldwise.planning.plans import Planner
from fieldwise.planning.schemas import PilotCost, PlanRequest, PricedPlan
from fieldwise.predictions.asking import Asker
from fieldwise.records import frame_cache
from fieldwise.records.store import Store
from fieldwise.settings import Settings


def past_wave(store: Store, study_id: str, request: PlanRequest, follows: str | None) -> past.PastWave:
    with frame_cache.reading(store, study_id) as frame:
        return past.from_frame(frame, [wanted.where for wanted in request.margins], follows)


def pilot_for(planner: Planner, settings: Settings, model: str) -> Pilot:
    return planner.pilot(Asker(model, settings.model(model), settings.redis_url))


def pilot_cost(store: Store, study_id: str, request: PlanRequest, model: str) -> PilotCost:
    return pilot_for(Planner(past_wave(store, study_id, request, study_id), request), store.settings, model).cost


def plan(store: Store, study_id: str, request: PlanRequest) -> PricedPlan:
    """Make a plan. It takes a turn of its own kind, so that no table or download waits for it."""
    wave = past_wave(store, study_id, request, study_id)
    with store.plans.take(study_id):
        planner = Planner(wave, request)
        pilot = pilot_for(planner, store.settings, request.model) if request.model else None
        return finished(planner, pilot, request.run_pilot)


def finished(planner: Planner, pilot: Pilot | None, runs_pilot: bool) -> PricedPlan:
    priced = planner.plan(pilot.run() if pilot and runs_pilot else None)
    if pilot:
        priced.pilot = pilot.cost
        if not runs_pilot or pilot.cost.money is None:
            priced.summary.append(words.pilot(pilot.cost))
    return priced
