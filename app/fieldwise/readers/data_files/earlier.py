"""Give a wave's questions the scales that they had in the wave before, wherever its file shows them to be the same."""

from fieldwise.questionnaire.labels import folded
from fieldwise.questionnaire.question import Question
from fieldwise.readers.data_files import codes
from fieldwise.readers.questionnaires import Fields
from fieldwise.spreadsheets.data_files import Variable
from fieldwise.values import as_number

LEAST_FILLED = 0.4  # Answers that span less than this share of the earlier range may be on another scale.


def scale_from(before: Question, question: Fields, variable: Variable) -> Fields | None:
    """Return the fields that put a question on its earlier scale, or None if its scale is another."""
    if question.get("kind") == "text" or before.is_open_text:
        return {} if question.get("kind") == "text" and before.is_open_text else None
    if before.is_tick_all != (question.get("kind") == "multi") or bool(before.options) != ("options" in question):
        return None
    if before.options:
        return _options(before, question, variable) if before.is_tick_all or before.is_single_choice else None
    ends = {end: before.written[end] for end in ("min", "max")}
    answers = [as_number(cell) or 0.0 for cell in codes.of(variable).scored if cell in variable.counts]
    if variable.ends:
        return {} if variable.ends == tuple(ends.values()) else None
    fills_it = max(answers) - min(answers) >= LEAST_FILLED * (ends["max"] - ends["min"])
    return ends if fills_it and ends["min"] <= min(answers) and max(answers) <= ends["max"] else None


def _options(before: Question, question: Fields, variable: Variable) -> Fields | None:
    """Match options by their labels. Only a missing option may be absent now, since perhaps nobody chose it."""
    earlier = {_words(option.shown): option for option in before.options}
    now = {_words(option["label"]): option for option in question["options"]}
    is_same_list = {words for words, option in earlier.items() if not option.missing} <= now.keys() <= earlier.keys()
    if not is_same_list or len(now) < len(question["options"]) or len(earlier) < len(before.options):
        return None
    if any(earlier[words].missing != bool(option.get("missing")) for words, option in now.items()):
        return None
    # A point that is only a number takes its meaning from the ends, so those must not have changed places.
    # Nor is an order that the user has stated overruled.
    scored = {words: option for words, option in now.items() if not option.get("missing")}
    is_numbered = any(as_number(words) is not None for words in scored)
    if (is_numbered or variable.order) and any(
        earlier[words].value != option["value"] for words, option in scored.items()
    ):
        return None
    options = [
        {"value": option.value, "label": option.shown, "missing": option.missing}
        | ({"code": now[words].get("code")} if before.is_tick_all and words in now else {})
        for words, option in earlier.items()
    ]
    return {"options": options} | ({} if before.is_tick_all else {"ordered": before.written.get("ordered")})


def _words(label: str) -> str:
    return " ".join(folded(label).split())
