"""One SurveyJS element as our questions. Where its options are generated, they are those that survey-core shows."""

import html
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from fieldwise.errors import TooLarge
from fieldwise.questionnaire.answers import without_html
from fieldwise.questionnaire.labels import says_no_answer
from fieldwise.questionnaire.options import MAX_OPTIONS
from fieldwise.readers import scales
from fieldwise.readers.logic import Lost
from fieldwise.readers.questionnaires import Fields
from fieldwise.readers.wording import worded
from fieldwise.spreadsheets.numbers import Unclear
from fieldwise.values import as_number, as_text

SINGLE_CHOICE = ("radiogroup", "dropdown", "buttongroup", "imagepicker")
KINDS = {"checkbox": "multi", "tagbox": "multi", "ranking": "rank"}
MOST_RATES = 20
MOST_SMILEYS = 10
# Choices that stand outside the scale: their value, the switches that show them, and their text's field and default.
SPECIAL = (
    ("none", ("showNoneItem", "hasNone"), "noneText", "None"),
    ("refused", ("showRefuseItem",), "refuseText", "Refuse to answer"),
    ("dontknow", ("showDontKnowItem",), "dontKnowText", "Don't know"),
    ("other", ("showOtherItem", "hasOther"), "otherText", "Other (describe)"),
)


class Choice(NamedTuple):
    value: str
    text: str
    entry: Fields


def has_other_count(element: Fields, question: Fields) -> bool:
    return element["type"] == "rating" and element.get("rateCount") not in (None, len(question["options"]))


def raw(text: Any) -> str:
    """Read a text, which may be an object of translations."""
    if isinstance(text, dict):
        text = text.get("default") or next(iter(text.values()), "")
    return "" if text is None else str(as_text(text))


def _text(text: Any) -> str:
    return without_html(raw(text))


def _items(entries: list[Any]) -> list[Choice]:
    """Read choices. An entry is a value, "value|text", or an object with either or both."""
    items = []
    for entry in entries:
        fields = entry if isinstance(entry, dict) else {"value": entry}
        if fields.get("value") is None:
            items.append(Choice(_text(fields["text"]), _text(fields["text"]), fields))
        else:
            value, _, text = str(as_text(fields["value"])).partition("|")
            items.append(Choice(value.strip(), _text(fields.get("text")) or _text(text) or _text(value), fields))
    return items


def _options(items: list[Choice]) -> list[Fields]:
    """Make options from choices.

    A choice whose own value is not its place on the scale keeps that value as its code.
    """
    values = [as_number(item.value) for item in items]
    if None in values:
        own_numbers = any(value is not None for value in values)
        # A choice such as {"value": "dk9", "text": "Don't know"} is known by its text.
        written = [i.value if own_numbers and not says_no_answer(i.text) else i.text for i in items]
        written = [
            item.value if value is not None else w for item, value, w in zip(items, values, written, strict=True)
        ]
        values = list(range(1, len(items) + 1))
        with suppress(Unclear):
            numbers = scales.values_in(written)
            values = list(numbers) if numbers and len(set(numbers)) == len(numbers) else values
    return [
        {"value": value, "label": item.text}
        | ({} if value == as_number(item.value) else {"code": item.value})
        | _extras(item)
        for item, value in zip(items, values, strict=True)
    ]


def _extras(item: Choice) -> Fields:
    """Read a choice's other settings. `ask_if` is still in SurveyJS's own terms."""
    extras = {"ask_if": item.entry.get("visibleIf"), "exclusive": item.entry.get("isExclusive")}
    if link := raw(item.entry.get("imageLink")):
        extras["html"] = worded(picture(link, item.text)).get("html")
    return {name: value for name, value in extras.items() if value}


def picture(link: str, words: str) -> str:
    return f'<img src="{html.escape(link)}" alt="{html.escape(words)}">'


def _number(element: Fields, field: str, default: int) -> Decimal:
    """Read a number exactly, so that three steps of 0.1 come to 0.3."""
    return Decimal(str(element.get(field, default)))


def _steps(low: Decimal, high: Decimal, step: Decimal, most: int) -> list[float]:
    return [float(low + step * n) for n in range(min(int((high - low) // step) + 1, most))] if high >= low else []


def _choices(element: Fields, name: str) -> list[Fields]:
    items = _items(element.get("choices") or [])
    low = _number(element, "choicesMin", 0)
    high = _number(element, "choicesMax", 0)
    if element["type"] == "dropdown" and high > low:
        more = _steps(low, high, max(_number(element, "choicesStep", 1), Decimal(1)), MAX_OPTIONS + 1)
        listed = {item.value for item in items}
        items += [item for item in _items(more) if item.value not in listed]
    if len(items) > MAX_OPTIONS:
        raise TooLarge(f"{name} has over {MAX_OPTIONS} options", "file")
    options = _options(items)
    kind = KINDS.get(element["type"]) or ("multi" if element.get("multiSelect") else None)
    if element.get("choicesOrder") in ("asc", "desc"):
        options.sort(key=lambda option: option["label"], reverse=element["choicesOrder"] == "desc")
    for code, switches, field, default in SPECIAL if options else ():
        if any(element.get(switch) for switch in switches) and (kind != "rank" or code == "other"):
            value = max(option["value"] for option in options) + 1
            label = _text(element.get(field)) or default
            # In a multi-select, none and other are answers like the rest.
            options.append(
                {"value": value, "label": label, "code": code, "missing": not kind or code in ("refused", "dontknow")}
            )
            options[-1] |= {"specify": f"{name}-Comment"} if code == "other" else {"exclusive": kind == "multi"}
    return [option if kind == "multi" else option | {"exclusive": False} for option in options]


def _rates(element: Fields) -> list[Fields]:
    low, high, step = (_number(element, f"rate{end}", usual) for end, usual in (("Min", 1), ("Max", 5), ("Step", 1)))
    if "rateCount" in element and ("rateMin" in element) != ("rateMax" in element):
        reach = step * (_number(element, "rateCount", 0) - 1)
        low, high = (low, low + reach) if "rateMin" in element else (high - reach, high)
    listed = None if element.get("autoGenerate") else element.get("rateValues")
    most = MOST_SMILEYS if element.get("rateType") == "smileys" else MOST_RATES
    options = _options(_items(listed or _steps(low, high, step, most)))
    for place, field in ((0, "minRateDescription"), (-1, "maxRateDescription")):
        if options and (description := _text(element.get(field))):
            end = options[place]
            end |= {"label": f"{end['label']} – {description}", "aliases": [end["label"], description]}
    return options


def _yes_no(element: Fields) -> list[Fields]:
    items = [
        Choice(str(as_text(element.get(f"value{side}", side.lower()))), _text(element.get(f"label{side}", label)), {})
        for side, label in (("False", "No"), ("True", "Yes"))
    ]
    if all(as_number(item.value) is not None for item in items):
        return _options(items)
    return [{"value": value, "label": item.text, "code": item.value} for value, item in enumerate(items)]


def read(element: Fields, name: str) -> list[Fields]:
    """Read an element as questions, or raise Lost. A row's `ask_if` is still in SurveyJS's own terms."""
    kind = element["type"]
    if kind in ("html", "image"):
        shown = (
            raw(element.get("html"))
            if kind == "html"
            else picture(raw(element.get("imageLink")), raw(element.get("altText")))
        )
        if element.get("contentMode") in ("video", "youtube"):
            raise Lost("it is an embedded video, which cannot be shown")
        return [{"id": name, "kind": "info", **worded(shown)}]
    if element.get("choicesByUrl"):
        raise Lost("its choices come from a web service")
    text = "\n".join(filter(None, (_text(element.get("title")) or name, _text(element.get("description")))))
    question: Fields = {"id": name, "text": text, "required": bool(element.get("isRequired"))}
    if kind in ("matrix", "multipletext"):
        return _rows(element, question)
    questions = [question | _fields(element, name)]
    specified = any("specify" in option for option in questions[0].get("options", ()))
    if not specified and (element.get("showCommentArea") or element.get("hasComment")):
        questions.append(
            {"id": f"{name}-Comment", "kind": "text", "text": _text(element.get("commentText")) or "Comment"}
        )
    return questions


def _fields(element: Fields, name: str) -> Fields:
    kind = element["type"]
    if kind in SINGLE_CHOICE or kind in KINDS:
        question_kind = KINDS.get(kind) or ("multi" if element.get("multiSelect") else None)
        limits = {"min_choices": element.get("minSelectedChoices")} if question_kind else {}
        limits |= {"max_choices": element.get("maxSelectedChoices")} if question_kind == "multi" else {}
        if element.get("selectToRankEnabled"):
            limits["min_choices"] = limits["min_choices"] or 1
        fields = {
            "kind": question_kind,
            "options": _choices(element, name),
            "shuffle": element.get("choicesOrder") == "random",
        }
        return fields | {field: count for field, count in limits.items() if count}
    if kind in ("rating", "boolean"):
        return {"options": _rates(element) if kind == "rating" else _yes_no(element)}
    slider = (kind == "slider" and element.get("sliderType") != "range") or element.get("inputType") == "range"
    if slider or (kind == "text" and element.get("inputType") == "number" and {"min", "max"} <= element.keys()):
        return {end: as_number(str(element.get(end, usual))) for end, usual in (("min", 0), ("max", 100))}
    if kind in ("text", "comment"):
        return {"kind": "text", "short": kind == "text", "max_length": max(element.get("maxLength") or 0, 0) or None}
    raise Lost(f"as set up, its type ({kind}) has no match here")


def _rows(element: Fields, question: Fields) -> list[Fields]:
    name = question["id"]
    questions = []
    entries = [{"value": item["name"], "text": item.get("title"), **item} for item in element.get("items", [])]
    for value, label, entry in _items(entries or element.get("rows", [])):
        if element["type"] == "multipletext":
            fields = _fields(entry | {"type": "text"}, name) | {"required": bool(entry.get("isRequired"))}
        else:
            fields = {"kind": "multi" if element.get("cellType") == "checkbox" else None}
            fields |= {"options": _options(_items(element.get("columns", [])))}
            fields["required"] = any(element.get(flag) for flag in ("isAllRowRequired", "eachRowRequired"))
        row = {"id": f"{name}.{value}", "text": f"{question['text']} {label}", "grid": name, "row": label}
        is_shuffled = "random" in (element.get("rowsOrder"), element.get("rowOrder"))
        questions.append(
            fields | row | {"ask_if": entry.get("visibleIf"), "shuffle_with": name if is_shuffled else None}
        )
    return questions
