"""Answers from Formbricks and LimeSurvey, which choose their own body and cannot send our header."""

import re
from collections.abc import Callable
from typing import Any, Literal

from fieldwise.errors import Invalid
from fieldwise.http.bodies import parse_json
from fieldwise.questionnaire.answers import AnswerFormat, NotAnAnswer
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.question import Question
from fieldwise.studies.study import Study
from fieldwise.values import as_text

Platform = Literal["formbricks", "limesurvey"]
Fields = dict[str, Any]

_FROM_THE_LINK = re.compile(r"assignmentid|units?|questions|variables.*")
_LIMESURVEYS_OWN = re.compile(
    r"id|token|seed|lastpage|startlanguage|(submit|start)date|datestamp|ipaddr|refurl|\d+time"
)
OTHER = "-oth-"


def _plain(name: str) -> str:
    """LimeSurvey's codes hold only letters and digits."""
    return re.sub(r"[\W_]+", "", name).casefold()


class _Response:
    """A platform's fields. Each is taken out as it is read, so what is left was not understood."""

    def __init__(self, fields: Any, study: Study) -> None:
        if not isinstance(fields, dict):
            raise Invalid("it holds no response as this platform sends them; check the end of the address", "body")
        self.left, self.ids = dict[str, Any](fields), study.question_numbers.keys()
        self._spelt: dict[str, list[str]] = {}
        for name in fields.keys() - self.ids:
            self._spelt.setdefault(_plain(name), []).append(name)

    def find(self, name: str) -> str | None:
        """Q1_1 is never taken for Q11."""
        if name in self.left:
            return name
        near = [each for each in self._spelt.get(_plain(name), ()) if each in self.left]
        near = [each for each in near if re.findall(r"\d+", each) == re.findall(r"\d+", name)]
        return near[0] if len(near) == 1 else None

    def take(self, name: str) -> Any:
        return self.left.pop(self.find(name) or "", None)


def call_of(study: Study, platform: Platform, body: Fields) -> Fields:
    """As a call to `responses` would have it. Its answers are still in the platform's words."""
    if platform == "formbricks":
        if body.get("event") == "testEndpoint":
            return {"test": True}
        data = body.get("data")
        sent = _Response(data.get("data") if isinstance(data, dict) else None, study)
        finished = body.get("event") == "responseFinished" or body["data"].get("finished") is True
        call = {"finished": finished, "answered_at": body["data"].get("updatedAt")}
    else:
        response = body.get("response")  # the first plugin sends a form, with JSON inside it
        sent = _Response(parse_json(response.encode()) if isinstance(response, str) else response, study)
        call = {"finished": True, "idempotency_key": f"{body.get('survey')} {body.get('respondId')}"}
    answers: Fields = {}
    for question in (each for each in study.questions if not each.is_screen):
        answers |= READERS[platform](question, sent)
    call["answers"] = {name: value for name, value in answers.items() if value not in (None, "", [], {})}
    call["attributes"] = {
        name: sent.take(f"attributes.{name}") or sent.take(name) or call["answers"].get(name)
        for name in study.definition.attributes
    }
    call |= {"respondent_id": sent.take("respondent_id"), "test": sent.take("test")}
    screens = {_plain(each.id) for each in study.questions if each.is_screen}
    call["webhook"] = {
        name: value
        for name, value in sent.left.items()
        if not (_FROM_THE_LINK.fullmatch(plain := _plain(name)) or plain in screens)
        and not (platform == "limesurvey" and _LIMESURVEYS_OWN.fullmatch(plain))
    }
    return call


def _from_formbricks(question: Question, sent: _Response) -> Fields:
    """It sends labels, a matrix as an object by row, and for "other" only what was typed."""
    grid = sent.left.get(sent.find(question.grid or "") or "")
    if isinstance(grid, dict) and sent.find(question.id) is None:
        return {question.id: grid.pop(question.row or question.text, None)}
    raw, other = sent.take(question.id), [each for each in question.options if each.specify]
    chosen = [each for each in (raw if isinstance(raw, list) else [raw]) if each not in (None, "")]
    typed = [each for each in chosen if isinstance(each, str) and len(other) == 1 and not is_label(question, each)]
    if isinstance(raw, list) and "" in raw and len(other) == 1 and not typed:  # ticked, with nothing typed
        chosen.append(other[0].shown)
    if len(typed) != 1:
        return {question.id: chosen if isinstance(raw, list) else raw} if raw is not None else {}
    chosen = [other[0].shown if each == typed[0] else each for each in chosen]
    return {question.id: chosen if isinstance(raw, list) else chosen[0], str(other[0].specify): typed[0]}


def is_label(question: Question, text: str) -> bool:
    try:
        return bool(question.finder.find(text, "label"))
    except NotAnAnswer:
        return False


def _from_limesurvey(question: Question, sent: _Response) -> Fields:
    """It sends codes, with a field for each tick box, each amount and each place in a ranking."""
    other = next((each for each in question.options if each.specify), None)
    typed = sent.take(f"{question.id}_other") if other else None
    found: Fields = {str(other.specify): typed} if other and typed else {}
    if not isinstance(question, Compound) or sent.find(question.id):
        raw = sent.take(question.id)
        return found | (
            {} if raw is None else {question.id: other.written("code")[0] if other and raw == OTHER else raw}
        )
    codes = [each.written("code")[0] for each in question.options]
    if question.kind == "rank":
        places = (sent.take(f"{question.id}_{place + 1}") for place in range(len(codes)))
        return found | {question.id: [each for each in places if each]}
    cells = {code: cell for code in codes if (cell := sent.take(f"{question.id}_{code}"))}
    # A box that the study does not know would change the answer unseen, so it is passed on to be refused.
    strays = [name for name in sent.left if name.startswith(f"{question.id}_") and not name.endswith("comment")]
    cells |= {name.partition("_")[2]: sent.left[name] for name in strays if sent.left[name] and name not in sent.ids}
    if question.kind == "multi":
        ticked = [code for code, cell in cells.items() if cell != "N"]
        return found | {question.id: ticked + (other.written("code") if other and typed else [])}
    return found | {question.id: cells}


READERS: dict[Platform, Callable[[Question, _Response], Fields]] = {
    "formbricks": _from_formbricks,
    "limesurvey": _from_limesurvey,
}


def as_values(study: Study, platform: Platform, answers: Fields) -> Fields:
    """Each platform has its own format, whatever the study's is. Formbricks sends a rating as a bare number."""
    values = {}
    for name, raw in answers.items():
        question = study.questions[study.question_numbers[name]]
        is_rating = platform == "formbricks" and isinstance(raw, int | float)
        answer_format: AnswerFormat = "code" if platform == "limesurvey" else "value" if is_rating else "label"
        try:
            value = question.read_answer(as_text(raw) if question.kind == "text" else raw, answer_format).value
        except NotAnAnswer as error:
            raise Invalid(str(error), f"answers.{name}") from None
        values[name] = {float(key): each for key, each in value.items()} if isinstance(value, dict) else value
    return values
