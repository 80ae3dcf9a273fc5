"""Read a SurveyJS survey's JSON. Where a question's options are generated, they are those that survey-core shows."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from fieldwise.errors import TooLarge
from fieldwise.files import scales
from fieldwise.files.numbers import Unclear
from fieldwise.files.questionnaires import Fields, Questionnaire
from fieldwise.questionnaire.answers import without_html
from fieldwise.questionnaire.options import MAX_OPTIONS
from fieldwise.values import as_number, as_text

SINGLE_CHOICE = ("radiogroup", "dropdown", "buttongroup", "imagepicker")
MOST_RATES, MOST_SMILEYS = 20, 10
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


def read(survey: Fields) -> Questionnaire:
    result, taken = Questionnaire(), set[str]()
    for page in survey.get("pages") or [survey]:
        for element in _elements(page):
            name = str(element.get("valueName") or element["name"])
            text = "\n".join(filter(None, (_text(element.get("title")) or name, _text(element.get("description")))))
            found = _questions(element, name, text)
            if not found:
                result.skip(name, _why_skipped(element))
            for question in found:
                if question["id"] in taken:
                    result.skip(question["id"], "another question has the same name")
                    continue
                taken.add(question["id"])
                result.add(question | {"module": page.get("name")})
            coded = [option for option in found[0].get("options", ()) if "code" in option] if found else []
            if scales.hides_numbers(coded):
                result.note_values(
                    name, "some of its labels are numbers, and these are the values", found[0]["options"]
                )
            if found and _has_other_count(element, found[0]):
                result.note_values(name, "SurveyJS does not follow its rateCount, and shows", found[0]["options"])
    return result


def _why_skipped(element: Fields) -> str:
    if element["type"] in ("checkbox", "tagbox", "ranking") or element.get("multiSelect"):
        return "it allows several answers"
    if element.get("choicesByUrl") or element.get("choicesFromQuestion"):
        return "its choices come from a web service or from another question"
    return f"as set up, its type ({element['type']}) has no single answer to average"


def _has_other_count(element: Fields, question: Fields) -> bool:
    return element["type"] == "rating" and element.get("rateCount") not in (None, len(question["options"]))


def _elements(container: Fields) -> Iterator[Fields]:
    for element in container.get("elements") or container.get("questions") or []:
        kind = element["type"].lower()
        yield from _elements(element) if kind == "panel" else [element | {"type": kind}]


def _text(text: Any) -> str:
    """Any text may be an object of translations."""
    if isinstance(text, dict):
        text = text.get("default") or next(iter(text.values()), "")
    return without_html("" if text is None else str(as_text(text)))


def _items(entries: list[Any]) -> list[Choice]:
    """An entry is a value, "value|text", or an object with either or both."""
    items = []
    for entry in entries:
        fields = entry if isinstance(entry, dict) else {"value": entry}
        if fields.get("value") is None:
            items.append(Choice(_text(fields["text"]), _text(fields["text"])))
        else:
            value, _, text = str(as_text(fields["value"])).partition("|")
            items.append(Choice(value.strip(), _text(fields.get("text")) or _text(text) or _text(value)))
    return items


def _options(items: list[Choice]) -> list[Fields]:
    """A choice whose own value is not its place on the scale keeps that value as its code."""
    values = [as_number(item.value) for item in items]
    if None in values:
        own_numbers = any(value is not None for value in values)
        # A choice such as {"value": "dk9", "text": "Don't know"} is known by its text.
        written = [i.value if own_numbers and not scales.says_no_answer(i.text) else i.text for i in items]
        written = [
            item.value if value is not None else w for item, value, w in zip(items, values, written, strict=True)
        ]
        values = list(range(1, len(items) + 1))
        with suppress(Unclear):
            found = scales.values_in(written)
            values = list(found) if found and len(set(found)) == len(found) else values
    return [
        {"value": value, "label": item.text} | ({} if value == as_number(item.value) else {"code": item.value})
        for item, value in zip(items, values, strict=True)
    ]


def _number(element: Fields, field: str, default: int) -> Decimal:
    """Exact, so that three steps of 0.1 come to 0.3."""
    return Decimal(str(element.get(field, default)))


def _steps(low: Decimal, high: Decimal, step: Decimal, most: int) -> list[float]:
    return [float(low + step * n) for n in range(min(int((high - low) // step) + 1, most))] if high >= low else []


def _choices(element: Fields, name: str) -> list[Fields]:
    items = _items(element.get("choices") or [])
    low, high = _number(element, "choicesMin", 0), _number(element, "choicesMax", 0)
    if element["type"] == "dropdown" and high > low:
        more = _steps(low, high, max(_number(element, "choicesStep", 1), Decimal(1)), MAX_OPTIONS + 1)
        listed = {item.value for item in items}
        items += [item for item in _items(more) if item.value not in listed]
    if len(items) > MAX_OPTIONS:
        raise TooLarge(f"{name} has over {MAX_OPTIONS} options", "file")
    options = _options(items)
    for code, switches, field, default in SPECIAL if options else ():
        if any(element.get(switch) for switch in switches):
            value, label = max(option["value"] for option in options) + 1, _text(element.get(field)) or default
            options.append({"value": value, "label": label, "code": code, "missing": True})
    return options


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
        Choice(str(as_text(element.get(f"value{side}", side.lower()))), _text(element.get(f"label{side}", label)))
        for side, label in (("False", "No"), ("True", "Yes"))
    ]
    if all(as_number(item.value) is not None for item in items):
        return _options(items)
    return [{"value": value, "label": item.text, "code": item.value} for value, item in enumerate(items)]


def _questions(element: Fields, name: str, text: str) -> list[Fields]:
    kind, question = element["type"], {"id": name, "text": text}
    if kind in SINGLE_CHOICE and not element.get("multiSelect"):
        return [question | {"options": options}] if (options := _choices(element, name)) else []
    if kind == "rating":
        return [question | {"options": _rates(element)}]
    if kind == "boolean":
        return [question | {"options": _yes_no(element)}]
    if kind == "matrix" and element.get("cellType") != "checkbox":
        rows, columns = _items(element.get("rows", [])), _items(element.get("columns", []))
        return [{"id": f"{name}.{row}", "text": f"{text} {label}", "options": _options(columns)} for row, label in rows]
    slider = (kind == "slider" and element.get("sliderType") != "range") or element.get("inputType") == "range"
    if slider or (kind == "text" and element.get("inputType") == "number" and {"min", "max"} <= element.keys()):
        return [question | {end: as_number(str(element.get(end, usual))) for end, usual in (("min", 0), ("max", 100))}]
    return []
