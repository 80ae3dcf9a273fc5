"""Read a SurveyJS survey's JSON."""

from collections.abc import Iterator
from typing import Any

from fieldwise.errors import TooLarge
from fieldwise.fielding.parsing import without_html
from fieldwise.files.questionnaires import Fields, Questionnaire
from fieldwise.studies.questions import MAX_OPTIONS
from fieldwise.values import as_number, as_text

SINGLE_CHOICE = ("radiogroup", "dropdown", "buttongroup", "imagepicker")


def read(survey: Fields) -> Questionnaire:
    result, taken = Questionnaire(), set[str]()
    for page in survey.get("pages") or [survey]:
        for element in _elements(page):
            name = str(element.get("valueName") or element["name"])
            found = _questions(element, name, _text(element.get("title")) or name)
            if not found:
                several = element["type"] in ("checkbox", "tagbox", "ranking") or element.get("multiSelect")
                result.skip(
                    name,
                    "it allows several answers"
                    if several
                    else f"as set up, its type ({element['type']}) has no single answer to average",
                )
            for question in found:
                if question["id"] in taken:
                    result.skip(question["id"], "another question has the same name")
                else:
                    taken.add(question["id"])
                    result.add(question | {"module": page.get("name")})
    return result


def _elements(container: Fields) -> Iterator[Fields]:
    for element in container.get("elements") or container.get("questions") or []:
        yield from _elements(element) if element["type"] == "panel" else [element]


def _text(text: Any) -> str:
    """Any text may be an object of translations."""
    if isinstance(text, dict):
        text = text.get("default") or next(iter(text.values()), "")
    return without_html("" if text is None else str(as_text(text)))


def _items(items: list[Any]) -> list[tuple[str, str]]:
    entries = [item if isinstance(item, dict) else {"value": item} for item in items]
    return [(str(as_text(each["value"])), _text(each.get("text", each["value"]))) for each in entries]


def _options(items: list[tuple[str, str]]) -> list[Fields]:
    """Choices whose values are not all numbers are numbered in order, and keep their own value as a code."""
    if all(as_number(value) is not None for value, _ in items):
        return [{"value": as_number(value), "label": label} for value, label in items]
    return [{"value": place, "label": label, "code": value} for place, (value, label) in enumerate(items, 1)]


def _questions(element: Fields, name: str, text: str) -> list[Fields]:
    kind, question = element["type"], {"id": name, "text": text}
    if kind in SINGLE_CHOICE and element.get("choices") and not element.get("multiSelect"):
        options = _options(_items(element["choices"]))
        extra = {
            "other": ("showOtherItem", "hasOther"),
            "none": ("showNoneItem", "hasNone"),
            "refused": ("showRefuseItem",),
            "dontknow": ("showDontKnowItem",),
        }
        for code, switches in extra.items():
            if any(element.get(switch) for switch in switches):  # these stand outside the scale
                options.append(
                    {"value": max(o["value"] for o in options) + 1, "label": code, "code": code, "missing": True}
                )
        return [question | {"options": options}]
    if kind == "rating":
        low, step = element.get("rateMin", 1), element.get("rateStep", 1)
        count = (
            int((element["rateMax"] - low) / step) + 1
            if "rateMax" in element
            else element.get("rateCount", int((5 - low) / step) + 1)
        )
        if count > MAX_OPTIONS:
            raise TooLarge(f"file: {name} has over {MAX_OPTIONS} options")
        return [
            question
            | {"options": _options(_items(element.get("rateValues") or [low + step * n for n in range(count)]))}
        ]
    if kind == "boolean":
        sides = (("False", "No"), ("True", "Yes"))
        items = [
            (str(as_text(element.get(f"value{side}", side.lower()))), _text(element.get(f"label{side}", label)))
            for side, label in sides
        ]
        options = _options(items)
        return [
            question
            | {"options": [each | {"value": each["value"] - 1} if "code" in each else each for each in options]}
        ]
    if kind == "matrix" and element.get("cellType") != "checkbox":
        rows, columns = _items(element.get("rows", [])), _items(element.get("columns", []))
        return [{"id": f"{name}.{row}", "text": f"{text} {label}", "options": _options(columns)} for row, label in rows]
    slider = (kind == "slider" and element.get("sliderType") != "range") or element.get("inputType") == "range"
    if slider or (kind == "text" and element.get("inputType") == "number" and {"min", "max"} <= element.keys()):
        return [question | {end: as_number(str(element.get(end, usual))) for end, usual in (("min", 0), ("max", 100))}]
    return []
