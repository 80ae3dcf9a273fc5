"""Read a Qualtrics survey file (QSF)."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from fieldwise.files import scales
from fieldwise.files.numbers import Unclear
from fieldwise.files.questionnaires import Fields, Questionnaire
from fieldwise.questionnaire.answers import without_html
from fieldwise.values import as_number

SINGLE_CHOICE = ("SAVR", "SAHR", "SACOL", "DL", "SB", "NPS")
KINDS = {"DB": "it is text to read, not a question", "Timing": "it is a timer", "Meta": "it records the browser"}


class Unusable(Exception):
    pass


def read(survey: Fields) -> Questionnaire:
    elements: dict[str, list[Any]] = {}
    for element in survey["SurveyElements"]:
        elements.setdefault(element["Element"], []).append(element["Payload"])
    questions = {payload["QuestionID"]: payload for payload in elements.get("SQ", [])}
    blocks = {block["ID"]: block for payload in elements.get("BL", []) for block in _keyed(payload).values() if block}
    flow = list(_blocks_in(elements["FL"][0])) if "FL" in elements else list(blocks)
    result, taken = Questionnaire(), set[str]()
    for block_id in dict.fromkeys([*(each for each in flow if each in blocks), *blocks]):
        block = blocks[block_id]
        for entry in block.get("BlockElements") or []:
            if payload := questions.pop(entry.get("QuestionID"), None):
                _add(result, payload, block, block_id in flow, taken)
    for payload in questions.values():
        result.skip(_tag(payload), "it is in no block of the survey")
    return result


def _keyed(collection: Any) -> Fields:
    """Qualtrics writes an object as a list when its keys happen to be 0, 1, 2…"""
    return {
        str(key): value
        for key, value in (enumerate(collection) if isinstance(collection, list) else (collection or {}).items())
    }


def _blocks_in(flow: Fields) -> Iterator[str]:
    if "ID" in flow:
        yield flow["ID"]
    for step in flow.get("Flow") or []:
        yield from _blocks_in(step)


def _tag(payload: Fields) -> str:
    return str(payload.get("DataExportTag") or "").strip() or str(payload["QuestionID"])


def _add(result: Questionnaire, payload: Fields, block: Fields, in_flow: bool, taken: set[str]) -> None:
    try:
        if block.get("Type") == "Trash" or not in_flow:
            raise Unusable(
                "it is in the trash" if block.get("Type") == "Trash" else "its block is not in the survey flow"
            )
        if _keyed(block.get("Options")).get("Looping") not in (None, "None"):
            raise Unusable("its block uses Loop & Merge")
        columns = list(_keyed(payload.get("AdditionalQuestions")).items()) if payload["QuestionType"] == "SBS" else []
        found = [] if columns else _questions(payload)
    except Unusable as reason:
        return result.skip(_tag(payload), str(reason))
    for number, column in columns:
        text = f"{payload.get('QuestionText', '')}: {column.get('QuestionText', '')}"
        part = column | {
            "QuestionID": f"{payload['QuestionID']}#{number}",
            "DataExportTag": f"{_tag(payload)}#{number}",
        }
        _add(result, {"ChoiceOrder": payload.get("ChoiceOrder"), **part, "QuestionText": text}, block, in_flow, taken)
    for question in found:
        if question["id"] in taken:
            question["id"] += f"_{payload['QuestionID']}"
            result.note(question["id"], "its export tag is used twice, so its Qualtrics id was added")
        taken.add(question["id"])
        if any("code" in option for option in question.get("options", [])):
            cause = "it has no recodes, and its choice ids are not its scale, so they are kept as codes for the values"
            result.note_values(question["id"], cause, question["options"])
        result.add(question | {"module": _text(block.get("Description"))[:200] or block["ID"]})
    return None


def _text(html: Any) -> str:
    return without_html("" if html is None else str(html))


def _ordered(payload: Fields, part: str, order: str) -> dict[str, str]:
    entries = _keyed(payload.get(part))
    keys = [str(key) for key in _keyed(payload.get(order)).values() if str(key) in entries] or list(entries)
    return {key: _text(entries[key].get("Display")) for key in keys}


def _options(payload: Fields, labels: dict[str, str]) -> list[Fields]:
    recodes, names = _keyed(payload.get("RecodeValues")), _keyed(payload.get("VariableNaming"))
    by_recode: dict[float, list[str]] = {}
    for key, label in labels.items():
        recode = as_number(str(recodes.get(key, "")).strip() or key)
        if recode is None:
            raise Unusable(f"the recode of {label!r} is not a number")
        by_recode.setdefault(recode, []).append(key)  # choices that share one cannot be told apart in an export
    options: list[Fields] = []
    analysed = _keyed(payload.get("AnalyzeChoices"))
    for recode, keys in by_recode.items():
        label = " / ".join(labels[key] for key in keys)
        exported = dict.fromkeys(text for key in keys for text in (labels[key], _text(names.get(key))))
        options.append({"value": recode, "label": label, "aliases": [t for t in exported if t and t != label] or None})
        if all(analysed.get(key) == "No" for key in keys):  # "exclude from analysis"
            options[-1]["missing"] = True
    return options if any(str(recodes.get(key, "")).strip() for key in labels) else _as_displayed(options)


def _as_displayed(options: list[Fields]) -> list[Fields]:
    """With no recodes Qualtrics sends choice ids, which keep the history of the editing and need not be a scale."""
    ids, values = [option["value"] for option in options], None
    with suppress(Unclear):
        values = scales.values_in([option["label"] for option in options])
    if values is None or len(set(values)) < len(values):
        counts_up = all(later == earlier + 1 for earlier, later in pairwise(ids))
        values = ids if counts_up else list(range(1, len(ids) + 1))
    if values == ids:
        return options
    return [option | {"value": value, "code": option["value"]} for option, value in zip(options, values, strict=True)]


def _questions(payload: Fields) -> list[Fields]:
    kind, selector, name = payload["QuestionType"], payload.get("Selector"), payload["QuestionID"]
    text, choices = _text(payload.get("QuestionText"))[:9000], _ordered(payload, "Choices", "ChoiceOrder")
    if payload.get("DynamicChoices") or payload.get("DynamicAnswers"):
        raise Unusable("its choices are carried forward from another question")
    if kind == "MC" and selector in SINGLE_CHOICE:
        return [{"id": _tag(payload), "text": text, "import_id": name, "options": _options(payload, choices)}]
    if kind == "TE" and selector != "FORM":
        limits = _keyed(_keyed(_keyed(payload.get("Validation")).get("Settings")).get("ValidNumber"))
        return [{"id": _tag(payload), "text": text, "import_id": f"{name}_TEXT", **_range(limits, "Min", "Max")}]
    scale = kind == "Matrix" and (
        selector == "Bipolar"
        or (selector in ("Likert", "Profile") and payload.get("SubSelector") in ("SingleAnswer", "DL"))
    )
    if not scale and kind != "Slider":
        several = kind == "MC" or payload.get("SubSelector") == "MultipleAnswer"
        raise Unusable(
            "it allows several answers"
            if several
            else KINDS.get(kind, f"its type ({kind}, {selector}) has no single answer to average")
        )
    tags, rows = _keyed(payload.get("ChoiceDataExportTags")), []
    for place, (key, statement) in enumerate(choices.items(), 1):
        # An export numbers a matrix's columns by position, and a slider's by id. Its ImportId always has the id.
        row: Fields = {"id": str(tags.get(key) or "").strip() or f"{_tag(payload)}_{place if scale else key}"}
        row |= {"text": f"{text} {statement}".strip(), "import_id": f"{name}_{key}"}
        if scale:
            answers = _ordered(payload, "Answers", "AnswerOrder")
            rows.append(
                row | {"options": _options(payload, dict.fromkeys(answers, "") if selector == "Profile" else answers)}
            )
        else:
            rows.append(row | _range(_keyed(payload.get("Configuration")), "CSSliderMin", "CSSliderMax"))
    return rows


def _range(settings: Fields, low: str, high: str) -> Fields:
    limits = {"min": as_number(str(settings.get(low))), "max": as_number(str(settings.get(high)))}
    if None in limits.values():
        raise Unusable("it is free text, or a number with no least and greatest value")
    return limits
