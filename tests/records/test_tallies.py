"""Stored statistics equal those rebuilt from the rows, after any sequence of operations."""

import secrets

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldwise.client import ApiError
from fieldwise.db import tables
from fieldwise.records import check
from tests.support.studies import ask, estimate_of, numeric, scale

QUESTIONS = [scale("a", module="m"), numeric("b", module="m", cost=0.3), scale("c", 3, nominal=True)]

people, names = st.sampled_from("pqrs"), st.sampled_from("abc")
operations = st.one_of(
    st.tuples(st.just("assign"), people, st.sampled_from([[], [], ["c"]])),
    st.tuples(st.just("assign"), people, st.just([])),
    st.tuples(st.just("answer"), people, names, st.sampled_from([1, 2, 3, ""])),
    st.tuples(st.just("answer all"), people, st.sampled_from([1, 2, 3])),
    st.tuples(st.just("predict"), people, names, st.sampled_from([1, 2, 3])),
    st.tuples(st.just("exclude"), people, st.booleans()),
    st.tuples(st.sampled_from(["upload", "restore", "erase", "expire", "grow", "reprice", "remodel"]), people),
)


def apply(service, study, kind, person, *more):
    match kind:
        case "assign":
            study.next_assignment(person, {"age": ord(person)}, exclude=more[0])
        case "answer":
            study.respond(person, {more[0]: more[1]})
        case "answer all":
            ask(study, person, more[0])
        case "predict":
            study.post("/predictions", predictions=[{"person_id": person, "question_id": more[0], "value": more[1]}])
        case "exclude":
            study.exclude([person], "speeding", refund=more[0])
        case "upload":
            study.post("/pool", people=[{"id": person, "attributes": {"age": "unknown"}}])
        case "restore":
            study.restore(person)
        case "erase":
            study.erase(person)
        case "grow":
            study.post("/questions", questions=[scale(secrets.token_hex(4), module="m")])
        case "reprice":
            study.post("/costs", costs={"c": 0.7})
        case "remodel":
            study.adjust(instructions=person)
        case "expire":
            with service.store.write(study.id) as tx:
                tx.connection.execute(sa.update(tables.assignments).values(expires_at=0))
                tx.row.next_expiry = 0


@settings(max_examples=40)
@given(st.lists(operations, min_size=10, max_size=30), st.sampled_from(["question", "module"]))
def test_stored_statistics_equal_the_rows(service, steps, unit):
    study = service.create(*QUESTIONS, unit=unit, per_respondent=3, model="supplied", attributes=["age"], budget=8)
    for step in steps:
        try:
            apply(service, study, *step)
        except ApiError as error:
            assert error.status < 500
    with service.store.read(study.id) as reader:
        assert check.differences(reader) == []
    study.delete("")


def test_removing_an_outlier_leaves_no_rounding_error(service):
    study = service.create(numeric("income", 0, 1e12))
    for n, value in enumerate([10, 20, 30]):
        ask(study, n, value)
    before = estimate_of(study, "income")
    ask(study, "outlier", 1e12)
    study.exclude(["outlier"], "typing error")
    assert estimate_of(study, "income") == before
    assert before["std_error"] == pytest.approx(10 / 3**0.5)
