"""Estimates of each question's mean."""

from fieldwise.estimates.rows import items_of, rows_of
from fieldwise.estimates.schemas import Estimates, Request, Row
from fieldwise.records.store import Store, View
from fieldwise.records.summary import Summary
from fieldwise.stats.estimators import estimate


def estimates(store: Store, study_id: str, request: Request) -> Estimates:
    with store.read(study_id) as view:
        rows = from_tallies(view, request)
    return Estimates(
        estimator=request.estimator, confidence=request.confidence, anytime=request.anytime, estimates=rows
    )


def from_tallies(view: View, request: Request) -> list[Row]:
    """These never scan the answers."""
    study = view.study
    moments, _ = Summary(study, view.tallies).moments()
    result, human = (
        estimate(moments, study.design, name, request.confidence, request.anytime)
        for name in (request.estimator, "human")
    )
    return rows_of(
        [item for number in study.items for item in items_of(number, study.questions[number])], moments, result, human
    )
