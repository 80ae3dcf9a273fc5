"""Walk the whole questionnaire, with its logic, arms and exits. All that is known travels in the page."""

import secrets
from collections.abc import Iterable
from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field, ValidationError

from fieldwise.auth.callers import Role
from fieldwise.errors import Invalid
from fieldwise.fielding import paging, places, profiles, replies, steps
from fieldwise.fielding.schemas import Profile
from fieldwise.fielding.steps import Step
from fieldwise.interview import order
from fieldwise.interview.presenting import Shown
from fieldwise.questionnaire.answers import NOT_SHOWN, SEEN, NotAnAnswer
from fieldwise.records.rows import Answer, Assignment, Offer, Person, Record
from fieldwise.sampling import arms
from fieldwise.studies.definitions import State
from fieldwise.web import filling
from fieldwise.web.visits import Visit

BANNER = "This is a preview. Nothing is stored or spent."
ENDINGS = {Step.COMPLETE: "finished", Step.ALL_BLANK: "no_answers"}  # Any other is a screen-out.


class _State(BaseModel):
    seed: str
    attributes: dict[str, str]
    arms: dict[str, list[str]]
    answers: dict[str, Any] = {}
    place: int = Field(0, ge=0)  # This is the number of pages behind them.


class _EmptyField:
    """It has room for everyone."""

    state: State = "open"

    def has_place(self) -> bool:
        return True

    def has_room_in(self, quotas: Iterable[str]) -> bool:
        return True

    def waiting(self, record: Record) -> list[Assignment]:
        return []


class _Walk:
    """A made-up person who has been given every unit, and has answered the pages that are behind them."""

    def __init__(self, visit: Visit, state: _State) -> None:
        self._visit = visit
        self._study = visit.study
        self._state = state
        self._record = self._given_every_unit()
        self._facts = places.facts_of(self._study, self._record)
        self._unit = 0
        self._shown = list[Shown]()
        self._ending = ""
        self._find_page()
        for _ in range(state.place):
            if self._ending:
                break
            self._replay_page()
            self._find_page()

    def _given_every_unit(self) -> Record:
        study = self._study
        state = self._state
        barred = profiles.check(study, Profile(exclude=self._visit.ruled_out(state.attributes))).ineligible or []
        person = Person(0, 0, "test", state.seed, "respondent", state.attributes, None, None, None, arms=state.arms)
        person.disposition = "in_progress"
        person.ineligible = barred
        person.offer = Offer(questions=len(study.questions), stopped=[])
        record = Record(person)
        ordered = sorted(order.units(study, state.arms, state.seed), key=lambda unit: unit not in study.opening)
        for position, unit in enumerate(ordered, 1):
            if study.is_asked(unit) and unit not in barred:
                assignment = Assignment(0, 0, unit, "test", "open", "field", len(study.units[unit].questions), 0, 0, 0)
                assignment.position = position
                assignment.stopped = list(study.stopped)
                record.assignments[unit] = assignment
        return record

    def _find_page(self) -> None:
        study = self._study
        record = self._record
        while (following := steps.next_step(study, record, _EmptyField(), True, may_draw=False)).step == Step.SHOW:
            self._unit = following.units[0]
            assignment = record.assignments[self._unit]
            numbers = paging.current(study, record, assignment)[1]
            if self._facts.rules_out(self._unit):
                del record.assignments[self._unit]
                record.person.ineligible = [*(record.person.ineligible or ()), self._unit]
            elif any(map(record.awaits, numbers)):
                self._shown = replies.shown(study, record, numbers)
                return
            else:
                assignment.state = "closed"
        self._ending = ENDINGS.get(following.step, "screened_out")

    def _replay_page(self) -> None:
        study = self._study
        record = self._record
        for number in sorted(study.question_numbers[shown["id"]] for shown in self._shown):
            question = study.questions[number]
            given = SEEN if question.is_screen else question.read_stored(self._state.answers.get(question.id))
            if number not in study.checks and not self._facts.shows(number):
                given = NOT_SHOWN
            record.put(Answer.of(study.pk, record.person.person, number, 0, given, "field", 0))
            if question.expected and given.value not in (None, *question.expected):
                record.person.exclusion = "failed an attention check"
                record.assignments.clear()

    def take_answers(self) -> Response:
        state = self._state
        if "back" in self._visit.form:
            state.place = max(state.place - 1, 0)
        elif not self._ending:
            filled = filling.read(self._visit, self._shown)
            if filled.problems or filled.blanks:
                return self._page(filled)
            state.answers |= {name: given.value for name, given in filled.given.items()}
            state.place += 1
        return _Walk(self._visit, state).go_on()

    def go_on(self) -> Response:
        study = self._study
        visit = self._visit
        if self._ending:
            cells = self._facts.screening().quotas if self._ending == "finished" else []
            return end(visit, self._ending, f" They would count in the quotas {', '.join(cells)}." if cells else "")
        if visit.link.survey_url and self._unit not in study.opening:
            return visit.to_survey(replies.sample(study, visit.store.clock(), self._state.arms))
        return self._page(None)

    def _page(self, filled: filling.Filled | None) -> Response:
        state = self._state
        unit = self._study.units[self._unit]
        drawn = "" if unit.core else ", which rotates: a respondent gets it only if it is drawn"
        hidden = {"assignment_id": f"test{state.place}", "state": state.model_dump_json()}
        earlier = {shown["id"]: state.answers.get(shown["id"]) for shown in self._shown}
        more = {
            "banner": f"{BANNER} You are in {unit.id}{drawn}.",
            "progress": replies.progress(self._study, self._record),
            "can_go_back": self._visit.link.back and state.place > 0,
        }
        return filling.page(self._visit, self._shown, hidden, filled, earlier, "", **more)


def end(visit: Visit, ending: str, more: str = "") -> Response:
    """Show the end of a preview. An exit's address can hold a payment code, so a preview link does not show it."""
    outcome = "would see this page"
    if url := visit.exit_for(ending):
        is_signed_in = visit.previewer is not None and visit.previewer.role is not Role.PREVIEW
        outcome = f"would be sent to {url if is_signed_in else 'the address that is set for this ending'}"
    banner = f"End of the preview, as {ending.replace('_', ' ')}. Nothing was stored or spent. A respondent {outcome}."
    return visit.voice.message(ending, banner=banner + more)


def submit(visit: Visit) -> Response:
    form = visit.form
    experiments = visit.study.definition.experiments
    try:
        if "state" in form:
            return _Walk(visit, _State.model_validate_json(str(form["state"]))).take_answers()
        chosen = {
            experiment.id: [arm for arm in form.getlist(f"variables.{experiment.id}") if arm]
            for experiment in experiments
        }
        given_arms = {
            experiment.id: experiment.read(chosen[experiment.id])
            if len(chosen[experiment.id]) == experiment.pick
            else arms.choose(experiment, {}, {}, visit.store.chance.generator)
            for experiment in experiments
        }
        return _Walk(visit, _State(seed=secrets.token_hex(4), attributes=visit.attributes, arms=given_arms)).go_on()
    except (ValidationError, NotAnAnswer, LookupError, ValueError):  # The study has changed, or the page was edited.
        raise Invalid("start the preview again", "state") from None
