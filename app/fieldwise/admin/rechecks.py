"""Apply a study's rules, as they now stand, to the people who are in it already."""

from pydantic import BaseModel, Field

from fieldwise.fielding import corrections, elsewhere, furthest, paging, places, recounting
from fieldwise.questionnaire.answers import BLANK, NONE_TICKED, OMITTED
from fieldwise.questionnaire.conditions import parse
from fieldwise.records.rows import ACTIVE, Record
from fieldwise.records.store import Store
from fieldwise.records.transaction import StudyTransaction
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


def after_change(tx: StudyTransaction, before: Layout) -> dict[str, object]:
    """Follow a change of the definition. This gives what the audit log should say about the screeners, if anything."""
    study = tx.study
    definition = tx.study.definition
    groups_before = _groups(before)
    groups = _groups(study)
    regrouped = {name for name in groups if groups[name] != groups_before.get(name)}
    if redefined := {
        name for name, outcome in definition.endings.items() if outcome != before.definition.endings.get(name)
    }:
        elsewhere.follow_endings(tx, redefined)
    screeners_before = [_meaning(before, text) for text in before.definition.screen_out_if]
    screeners = [_meaning(study, text) for text in definition.screen_out_if]
    is_rescreened = sorted(map(repr, screeners)) != sorted(map(repr, screeners_before))
    if not is_rescreened and regrouped.isdisjoint(study.skip_logic.read_by_any):
        return {}
    report = Rechecked()
    for record in places.respondents(tx):
        # Room in a quota is no effect of this change, so those who wait for it are left to a recheck.
        _recheck(tx, record, regrouped, report, may_return=record.person.disposition != "over_quota")
    if not is_rescreened or not tx.tallies.interviews.dispositions:
        return {}
    return {"screeners_before": before.definition.screen_out_if, **report.model_dump()}


def everyone(store: Store, study_id: str, actor: str) -> Rechecked:
    """Put every stored respondent through the study's rules again.

    This is for a study that an earlier release has fielded, and for people who were turned down when there was no room.
    """
    report = Rechecked()
    with store.write(study_id) as tx:
        study = tx.study
        recounting.apply(tx, recounting.Recount(set(study.quota_sizes), tick=-1))
        in_doubt = []  # This holds the quotas of each person who may have finished.
        off_scale = {name for name, variable in study.variables.items() if variable.missing}
        for record in places.respondents(tx):
            changed = {study.questions[number].id for number in record.earlier}
            changed |= {name for name in off_scale if _chose_missing(study, record, name)}
            changed |= _read_blanks_as_none(tx, record, report)
            changed |= _read_by_wrong_turns(study, record)
            changed |= set(record.person.later_attributes or ())
            _recheck(tx, record, changed, report, may_return=True)
            if _may_have_finished(study, record):
                in_doubt.append(places.facts_of(study, record).screening().quotas)
        report.left_over_quota = sum(bool(quotas) and not places.full_quota(tx, quotas) for quotas in in_doubt)
        tx.audit(actor, "recheck", **report.model_dump())
    return report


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


def _groups(study: Layout) -> dict[str, object]:
    return {name: _definitions_behind(study, [name]) for name in study.definition.groups}


def _quotas(study: Layout) -> dict[str, object]:
    return {quota.id: _meaning(study, quota.when) for quota in study.definition.quotas}
