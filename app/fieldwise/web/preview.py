"""Walk the whole questionnaire, with its logic, arms and exits. All that is known travels in the page."""

import secrets
import time
from typing import Any

from fastapi import Response
from pydantic import BaseModel, ValidationError

from fieldwise.errors import Invalid
from fieldwise.fielding import paging, profiles, replies
from fieldwise.fielding.schemas import Profile
from fieldwise.questionnaire.answers import NotAnAnswer
from fieldwise.sampling import arms, order
from fieldwise.sampling.facts import Facts
from fieldwise.sampling.presenting import Presenter
from fieldwise.web import filling
from fieldwise.web.visits import Visit

BANNER = "This is a preview. Nothing is stored or spent."


class _State(BaseModel):
    seed: str
    attributes: dict[str, str]
    arms: dict[str, list[str]]
    answers: dict[str, Any] = {}
    place: int = 0  # among the pages


class _Walk:
    def __init__(self, visit: Visit, state: _State) -> None:
        self._visit, self._study, self._state = visit, visit.study, state
        study, exclude = visit.study, visit.ruled_out(state.attributes)
        barred = profiles.check(study, Profile(exclude=exclude)).ineligible or []
        ordered = sorted(order.units(study, state.arms, state.seed), key=lambda unit: unit not in study.opening)
        self._pages = [
            (unit, [number for number in page if number not in study.stopped])
            for unit in ordered
            for page in study.routing.pages[unit]
            if study.is_asked(unit) and unit not in barred
        ]
        self._facts = Facts(study, state.attributes, self._answer, self._is_past, state.arms)

    def _answer(self, number: int) -> Any:
        question = self._study.questions[number]
        return question.read_stored(self._state.answers.get(question.id)).value

    def _is_past(self, number: int) -> bool:
        return all(number not in page for _, page in self._pages[self._state.place :])

    def _shown(self) -> list[dict[str, Any]]:
        study, (unit, page) = self._study, self._pages[self._state.place]
        numbers = paging.on_screen(self._facts, page) if self._facts.allows(study.units[unit].ask_if) else []
        if not all(study.questions[number].is_screen for number in numbers):
            numbers += [number for number in study.checks if self._answer(number) is None]
        return Presenter(self._facts, self._state.seed).page(numbers)

    def take_answers(self) -> Response:
        study, state, shown = self._study, self._state, self._shown()
        filled = filling.read(study, shown, self._visit.form)
        if filled.problems or filled.blanks:
            return self._page(shown, filled)
        for name, given in filled.given.items():
            number = study.question_numbers[name]
            if given.value is not None and (number in study.checks or self._facts.shows(number)):
                state.answers[name] = given.value
        state.place += 1
        return self.go_on()

    def go_on(self) -> Response:
        study, state, visit = self._study, self._state, self._visit
        while True:
            checks = {number: self._answer(number) for number in study.checks}
            failed = any(value not in (None, *(study.questions[n].expected or ())) for n, value in checks.items())
            if failed or self._facts.screening()[0]:
                return self._end("screened_out")
            if state.place >= len(self._pages):
                asked = any(not study.questions[number].is_screen for _, page in self._pages for number in page)
                return self._end(
                    "no_answers"
                    if asked and not state.answers
                    else "screened_out"
                    if None in checks.values() or not asked
                    else "finished"
                )
            if visit.link.survey_url and self._pages[state.place][0] not in study.opening:
                return visit.to_survey(replies.sample(study, time.time(), state.arms))
            if shown := self._shown():
                return self._page(shown)
            state.place += 1

    def _page(self, shown: list[dict[str, Any]], filled: filling.Filled | None = None) -> Response:
        state, unit = self._state, self._study.units[self._pages[self._state.place][0]]
        drawn = "" if unit.core else ", which rotates: a respondent gets it only if it is drawn"
        hidden = {"assignment_id": f"test{state.place}", "state": state.model_dump_json()}
        banner = f"{BANNER} You are in {unit.id}{drawn}."
        return filling.page(self._visit, shown, hidden, filled, banner=banner, progress=state.place / len(self._pages))

    def _end(self, ending: str) -> Response:
        cells = self._facts.screening()[1] if ending == "finished" else []
        return end(self._visit, ending, f" They would count in the quotas {', '.join(cells)}." * bool(cells))


def end(visit: Visit, ending: str, more: str = "") -> Response:
    url = visit.exit_for(ending)
    outcome = f"would be sent to {url}" if url else "would see this page"
    banner = f"End of the preview, as {ending.replace('_', ' ')}. Nothing was stored or spent. A respondent {outcome}."
    return visit.voice.message(ending, banner=banner + more)


def submit(visit: Visit) -> Response:
    form, experiments = visit.form, visit.study.definition.experiments
    try:
        if "state" in form:
            return _Walk(visit, _State.model_validate_json(str(form["state"]))).take_answers()
        chosen = {each.id: [arm for arm in form.getlist(f"variables.{each.id}") if arm] for each in experiments}
        theirs = {
            each.id: each.read(chosen[each.id]) if len(chosen[each.id]) == each.pick else arms.choose(each, {}, {})
            for each in experiments
        }
        return _Walk(visit, _State(seed=secrets.token_hex(4), attributes=visit.attributes, arms=theirs)).go_on()
    except (ValidationError, NotAnAnswer, LookupError, ValueError):  # the study has changed, or the page was edited
        raise Invalid("start the preview again", "state") from None
