"""Apply a study's rules, as they now stand, to the people who are in it already."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from fieldwise.db import tables
from fieldwise.fielding import corrections, elsewhere, furthest, paging, places, recounting
from fieldwise.questionnaire.answers import BLANK, NONE_TICKED, OMITTED
from fieldwise.questionnaire.conditions import parse
from fieldwise.records import queries
from fieldwise.records.rows import ACTIVE, Record
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.transaction import StudyCache, StudyTransaction
from fieldwise.scheduling.priority import giving_way
from fieldwise.studies.layout import Layout
from fieldwise.studies.study import Study


class Rechecked(BaseModel):
    turned_down: int = Field(0, description="People who no longer count, since a screener or a quota stops them.")
    brought_back: int = 0
    answers_set_aside: int = 0
    blanks_read_as_none: int = 0
    not_screened: int = Field(0, description="People who count, and were never asked what some screener reads.")
    left_over_quota: int = Field(
        0, description="People whose quota has room now, who got past the opening, and may not have finished."
    )


def changed_quotas(before: Layout, after: Layout) -> set[str]:
    """Name the quotas that are new or gone, or that now take other people."""
    old = _quotas(before)
    new = _quotas(after)
    return {name for name in {*old, *new} if old.get(name) != new.get(name)}


@dataclass
class Pass:
    """One pass of a rule over everyone.

    It leaves nearly every complete as they are. A trial run finds those before the study is locked, so that under the
    lock only the others are read.
    """

    check: Callable[[StudyTransaction, Record, Rechecked], None]
    tick: int = -1  # The trial saw people as they stood at this tick.
    # These are the completes whom the trial left unchanged, each with whether they count as not screened.
    unchanged: dict[int, bool] = field(default_factory=dict)

    def tried(self, reader: StudyReader, study: Study) -> Self:
        """Make the trial run, in transactions that are never written. `study` is the study as it will be."""
        self.tick = reader.row.tick
        c = tables.people.c
        cache = StudyCache(study, tallies=copy.deepcopy(reader.tallies))
        for start in range(1, reader.row.people + 1, queries.PAGE):
            trial = StudyTransaction(reader.connection, replace(reader.row), cache, reader.now, np.random.default_rng())
            completes = (c.disposition == "complete") & c.person.between(start, start + queries.PAGE - 1)
            for record in giving_way(places.respondents(trial, completes)):
                report = Rechecked()
                self.check(trial, record, report)
                if not trial.discard_changes():
                    self.unchanged[record.person.person] = bool(report.not_screened)
        return self

    def run(self, tx: StudyTransaction) -> tuple[Rechecked, list[Record]]:
        """Check everyone whom the trial did not settle, and return the report and their records."""
        c = tables.people.c
        report = Rechecked()
        others = []
        started = sa.select(c.person, c.tick).where(c.study == tx.row.pk, c.disposition != "declined")
        for person, tick in tx.connection.execute(started).all():
            if person in self.unchanged and tick <= self.tick and not tx.holds(person):
                report.not_screened += self.unchanged[person]
            else:
                others.append(person)
        records = list(tx.in_order(others))
        for record in records:
            self.check(tx, record, report)
        return report, records


def prepare(reader: StudyReader, before: Layout, study: Study) -> Pass | None:
    """Make ready the pass that a change of the definition needs, if it needs one."""
    groups_before = _groups(before)
    regrouped = {name for name, definitions in _groups(study).items() if definitions != groups_before.get(name)}
    if _screeners(before) == _screeners(study) and regrouped.isdisjoint(study.skip_logic.read_by_any):
        return None

    def check(tx: StudyTransaction, record: Record, report: Rechecked) -> None:
        # Room in a quota is no effect of this change, so those who wait for it are left to a recheck.
        _recheck(tx, record, regrouped, report, may_return=record.person.disposition != "over_quota")

    return Pass(check).tried(reader, study)


def after_change(tx: StudyTransaction, before: Layout, prepared: Pass | None) -> dict[str, object]:
    """Follow a change of the definition. This gives what the audit log should say about the screeners, if anything."""
    definition = tx.study.definition
    if redefined := {
        name for name, outcome in definition.endings.items() if outcome != before.definition.endings.get(name)
    }:
        elsewhere.follow_endings(tx, redefined)
    if prepared is None:
        return {}
    report, _ = prepared.run(tx)
    if _screeners(before) == _screeners(tx.study) or not tx.tallies.interviews.dispositions:
        return {}
    return {"screeners_before": before.definition.screen_out_if, **report.model_dump()}


def everyone(store: Store, study_id: str, actor: str) -> Rechecked:
    """Put every stored respondent through the study's rules again.

    This is for a study that an earlier release has fielded, and for people who were turned down when there was no room.
    """
    while True:
        with store.read(study_id) as reader:
            study = reader.study
            off_scale = {name for name, variable in study.variables.items() if variable.missing}
            recount = recounting.prepare(reader, study, set(study.quota_sizes))
            prepared = Pass(partial(_recheck_all_rules, off_scale)).tried(reader, study)
        with store.write(study_id) as tx:
            if not tx.study.is_of(study.pk, study.secret) or tx.study.edition != study.edition:
                continue
            recounting.apply(tx, recount)
            report, records = prepared.run(tx)
            in_doubt = (places.facts_of(study, record) for record in records if _may_have_finished(study, record))
            matched = (facts.screening().quotas for facts in in_doubt)
            report.left_over_quota = sum(bool(quotas) and not places.full_quota(tx, quotas) for quotas in matched)
            tx.audit(actor, "recheck", **report.model_dump())
            return report


def _recheck_all_rules(off_scale: set[str], tx: StudyTransaction, record: Record, report: Rechecked) -> None:
    study = tx.study
    changed = {study.questions[number].id for number in record.earlier}
    changed |= {name for name in off_scale if _chose_missing(study, record, name)}
    changed |= _read_blanks_as_none(tx, record, report)
    changed |= _read_by_wrong_turns(study, record)
    changed |= set(record.person.later_attributes or ())
    _recheck(tx, record, changed, report, may_return=True)


def _recheck(tx: StudyTransaction, record: Record, changed: set[str], report: Rechecked, may_return: bool) -> None:
    # When a piped answer last changed is not known here, so the answers that follow it are left as they are.
    effects = corrections.follow_variables(tx, record, changed, restated=record.answers.keys(), may_return=may_return)
    corrections.go_on(tx, record)
    report.turned_down += effects.turned_down is not None
    report.brought_back += effects.returned
    report.answers_set_aside += len(effects.set_aside)
    if record.person.counts(tx.study) and record.person.disposition not in ACTIVE:
        facts = places.facts_of(tx.study, record)
        report.not_screened += any(not facts.knows(parse(text)) for text in tx.study.definition.screen_out_if)


def _may_have_finished(study: Study, record: Record) -> bool:
    """Whether they are over quota, and their answers from another platform do not show if it stopped them."""
    person = record.person
    if person.disposition != "over_quota" or person.former or person.ending or elsewhere.is_on_our_pages(study, record):
        return False
    return study.is_past_opening(study.unit_of[number] for number in furthest.answered_by(study, record))


def _read_by_wrong_turns(study: Study, record: Record) -> set[str]:
    """Name the variables that decide the modules which a person answered, and which do not apply to them."""
    facts = places.facts_of(study, record)
    answered = (unit for unit in study.conditional if unit in record.assignments and record.person.eligible(unit))
    return study.skip_logic.sources(name for u in answered if facts.rules_out(u) for name in study.conditional[u].reads)


def _chose_missing(study: Layout, record: Record, name: str) -> bool:
    return record.value(study.question_numbers[name]) in study.variables[name].missing


def _read_blanks_as_none(tx: StudyTransaction, record: Record, report: Rechecked) -> set[str]:
    """Read a person's blank tick-alls as "none", and name those that changed.

    A blank that a page or a call sent was of a question that had been shown. A file's may not have been.
    """
    changed = set()
    for number in tx.study.tick_alls & record.answers.keys():
        answer = record.answers[number]
        is_shown = answer.given == BLANK or (answer.given == OMITTED and record.person.disposition == "complete")
        if is_shown and answer.source == "field":
            with tx.changing(record, tx.study.unit_of[number]):
                paging.write(tx, record, number, NONE_TICKED, answer.source)
            changed.add(tx.study.questions[number].id)
    report.blanks_read_as_none += len(changed)
    return changed


def _meaning(study: Layout, condition: str) -> object:
    """Return a condition with those of the groups that it rests on, in a form that can be compared."""
    return parse(condition).root, _definitions_behind(study, parse(condition).reads)


def _definitions_behind(study: Layout, names: list[str]) -> object:
    groups = study.definition.groups
    return [list(groups[name].items()) for name in sorted(study.skip_logic.sources(names) & groups.keys())]


def _screeners(study: Layout) -> list[str]:
    return sorted(repr(_meaning(study, text)) for text in study.definition.screen_out_if)


def _groups(study: Layout) -> dict[str, object]:
    return {name: _definitions_behind(study, [name]) for name in study.definition.groups}


def _quotas(study: Layout) -> dict[str, object]:
    return {quota.id: _meaning(study, quota.when) for quota in study.definition.quotas}
