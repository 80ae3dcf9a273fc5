"""A change that reads everyone is prepared before the study is locked. Whoever changes meanwhile is still covered."""

import pytest

from fieldwise.admin import rechecks
from fieldwise.records import check, queries
from fieldwise.records.transaction import StudyTransaction
from tests.support.studies import exported, numeric, scale, send

PEOPLE = queries.PAGE + 50


@pytest.fixture
def study(service):
    study = service.create(
        numeric("age", module="about"), scale("a"), modules=[{"id": "about", "core": True}], completes=1000
    )
    send(study, "id,age,a\n" + "\n".join(f"p{n},{20 + n % 50},{1 + n % 5}" for n in range(PEOPLE)))
    return study


def after(monkeypatch, owner, method, action):
    """Do something once, just after a method returns."""
    original = getattr(owner, method)
    actions = [action]

    def wrapped(*arguments):
        result = original(*arguments)
        while actions:
            actions.pop()()
        return result

    monkeypatch.setattr(owner, method, wrapped)


def screened_out(study):
    return {row["respondent_id"] for row in exported(study, "respondents") if row["disposition"] == "screened_out"}


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda study: send(study, "id,age,a\np0,30,5\nnew,40,4"),
        lambda study: study.post("/exclusions", respondent_ids=["p4"], reason="speeding"),
        lambda study: study.erase("p4"),
    ],
    ids=["an import", "an exclusion", "an erasure"],
)
def test_another_report_tallies_those_who_changed_meanwhile(service, study, monkeypatch, meanwhile):
    after(monkeypatch, check.Retally, "__init__", lambda: meanwhile(study))
    study.adjust(report="top2")
    with service.store.read(study.id) as reader:
        assert reader.study.definition.report == "top2"
        assert check.differences(reader) == []


def test_a_new_screener_covers_those_who_changed_meanwhile(study, monkeypatch):
    after(monkeypatch, rechecks.Pass, "tried", lambda: send(study, "id,age,a\np0,99,1\np49,30,5\nnew,98,4"))
    study.adjust(screen_out_if=["{age} >= 69"])
    assert screened_out(study) == {"p0", "new", "p99", "p149", "p199", "p249"}


@pytest.mark.parametrize(
    ("change", "read"),
    [(lambda study: study.adjust(screen_out_if=["{age} >= 69"]), 5), (lambda study: study.post("/recheck"), 0)],
)
def test_only_those_whom_a_rule_changes_are_read_under_the_lock(study, monkeypatch, change, read):
    counts = []
    flush = StudyTransaction.flush

    def counting(tx):
        counts.append(sum(map(tx.holds, range(1, PEOPLE + 1))))
        flush(tx)

    monkeypatch.setattr(StudyTransaction, "flush", counting)
    change(study)
    assert max(counts) == read == len(screened_out(study))
