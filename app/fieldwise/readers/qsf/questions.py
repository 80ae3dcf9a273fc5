"""One Qualtrics question as ours, before its logic and piping are known. A matrix gives one for each row."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from fieldwise.readers import scales, wording
from fieldwise.readers.logic import Lost
from fieldwise.readers.questionnaires import Fields
from fieldwise.spreadsheets.numbers import Unclear
from fieldwise.values import as_number, as_text

SINGLE_CHOICE = ("SAVR", "SAHR", "SACOL", "DL", "SB", "NPS")
UNSEEN = {
    "Timing": "it is a timer",
    "Meta": "it is a script that records the browser",
    "Captcha": "it is a captcha script",
}
CHECKED = ("None", "MinChar", "TotalChar", "CharRange", "MinChoices", "ChoiceRange", "ChoicesTotal", "ForceResponse")


@dataclass
class Part:
    """One of our questions."""

    fields: Fields
    stem: str  # The stem and the next field are in HTML.
    row: str | None = None
    row_key: str | None = None
    # These are its options as Qualtrics has them, by their ids.
    choices: dict[str, Fields] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    beside: "Part | None" = None  # This is the question with one of whose options it is shown.


@dataclass
class Source:
    """A Qualtrics question, in one turn of any loop."""

    payload: Fields
    name: str
    choices: dict[str, Fields]
    parts: list[Part] = field(default_factory=list)
    texts: dict[str, Part] = field(default_factory=dict)  # These are kept by the id of the choice that they belong to.
    notes: list[str] = field(default_factory=list)
    lost: str = ""

    @property
    def has_rows(self) -> bool:
        return any(part.row_key for part in self.parts)

    def part(self, row_key: str | None = None) -> Part:
        for part in self.parts:
            if part.row_key == row_key and not part.beside:
                return part
        raise Lost(f"it rests on a part of {self.name} that is not there")


def keyed(collection: Any) -> Fields:
    """Read a collection as an object. Qualtrics writes an object as a list when its keys happen to be 0, 1, 2…"""
    pairs = enumerate(collection) if isinstance(collection, list) else (collection or {}).items()
    return {str(key): value for key, value in pairs}


def is_on(value: Any) -> bool:
    return str(value).lower() in ("true", "on", "1", "yes")


def tag_of(payload: Fields) -> str:
    return str(payload.get("DataExportTag") or "").strip() or str(payload["QuestionID"])


def shown(entry: Fields) -> str:
    return "" if entry.get("Display") is None else str(entry["Display"])


def ordered(payload: Fields, part: str, order: str) -> dict[str, Fields]:
    entries = keyed(payload.get(part))
    keys = [str(key) for key in keyed(payload.get(order)).values() if str(key) in entries] or list(entries)
    return {key: entries[key] for key in keys}


class Reader:
    """`unique` gives an id that no other question has."""

    def __init__(self, source: Source, prefix: str, unique: Callable[[str], str]) -> None:
        self._source = source
        self._prefix = prefix
        self._unique = unique

    def read(self, payload: Fields, stem: str) -> None:
        """Read one Qualtrics question, or raise Lost."""
        kind = payload["QuestionType"]
        selector = payload.get("Selector")
        source = self._source
        self._payload = payload
        self._stem = stem
        self._checks = keyed(keyed(payload.get("Validation")).get("Settings"))
        self._name = self._prefix + tag_of(payload)
        self._import_id = self._prefix + payload["QuestionID"]
        if kind in UNSEEN:
            raise Lost(UNSEEN[kind])
        if kind == "SBS":
            for number, column in keyed(payload.get("AdditionalQuestions")).items():
                ids = {
                    "QuestionID": f"{payload['QuestionID']}#{number}",
                    "DataExportTag": f"{tag_of(payload)}#{number}",
                }
                self.read(
                    {"Validation": payload.get("Validation")} | column | ids,
                    f"{stem}: {column.get('QuestionText', '')}",
                )
        elif kind == "DB" and selector != "FLB":
            source.parts.append(Part({"id": self._unique(self._name), "kind": "info"}, stem))
        elif kind in ("MC", "RO") or (kind == "CS" and self._limit("ChoiceTotal")):
            self._choice(kind, selector)
        elif kind == "TE" and selector != "FORM":
            self._add(self._entry(self._checks, short=selector != "ML" and selector != "ESTB"), suffix="_TEXT")
        elif kind in ("Matrix", "Slider", "TE", "CS") and selector not in ("MaxDiff", "RO"):
            self._rows(kind, selector)
        else:
            raise Lost(f"its type ({kind}, {selector}) has no match here")
        if (check := self._checks.get("Type") or "None") not in CHECKED and not self._is_number(self._checks):
            source.notes.append(f"its check of the answer ({self._checks.get('ContentType') or check}) is not made")

    def _limit(self, name: str) -> float | None:
        return as_number(str(self._checks.get(name)).strip())

    def _add(self, fields: Fields, suffix: str = "", name: str = "", **more: Any) -> Part:
        common = {"id": self._unique(name or self._name), "import_id": self._import_id + suffix}
        part = Part(common | {"required": self._checks.get("ForceResponse") == "ON"} | fields, self._stem, **more)
        self._source.parts.append(part)
        return part

    def _choice(self, kind: str, selector: str | None) -> None:
        choices = self._source.choices
        # One option alone is a box to tick.
        is_single = kind == "MC" and selector in SINGLE_CHOICE and len(choices) != 1
        fields: Fields = {} if is_single else {"kind": {"MC": "multi", "RO": "rank", "CS": "allocate"}[kind]}
        if kind == "CS":
            fields["total"] = self._limit("ChoiceTotal")
        elif not is_single and self._checks.get("Type") in ("MinChoices", "ChoiceRange"):
            most = self._limit("MaxChoices") if kind == "MC" and self._checks["Type"] == "ChoiceRange" else None
            fields |= {
                name: int(n) for name, n in (("min_choices", self._limit("MinChoices")), ("max_choices", most)) if n
            }
        part = self._add(fields)
        self._give_options(part, choices, recoded=kind == "MC")
        ends = [wording.plain(shown(label)) for label in keyed(self._payload.get("ColumnLabels")).values()]
        if selector == "NPS" and len(ends) == 2:
            part.stem += f"<br>0 = {ends[0]}; 10 = {ends[1]}"
        for key, choice in choices.items():
            option = next(option for option in part.fields["options"] if option["value"] == part.values[key])
            if is_on(choice.get("TextEntry")) and "specify" not in option:
                option["specify"] = self._text_entry(key, choice, beside=part).fields["id"]

    def _text_entry(self, key: str, choice: Fields, **more: Any) -> Part:
        fields = {"kind": "text", "short": True, "cost": 0, "required": is_on(choice.get("TextEntryForceResponse"))}
        part = self._add(fields, f"_{key}_TEXT", f"{self._name}_{key}_TEXT", row=shown(choice), **more)
        return self._source.texts.setdefault(key, part)

    def _give_options(self, part: Part, choices: dict[str, Fields], recoded: bool = True) -> None:
        is_scale = "kind" not in part.fields
        options, part.values = _options(self._payload if recoded else {}, choices, is_scale)
        part.fields["options"] = options
        part.choices = choices

    @staticmethod
    def _is_number(checks: Fields) -> bool:
        return checks.get("ContentType") == "ValidNumber" and checks.get("Type") in ("ContentType", None)

    def _entry(self, checks: Fields, short: bool = True) -> Fields:
        limits = keyed(checks.get("ValidNumber"))
        low, high = (as_number(str(limits.get(end)).strip()) for end in ("Min", "Max"))
        if low is not None and high is not None and checks.get("Type") != "None":
            is_whole = as_number(str(limits.get("NumDecimals")).strip()) == 0 and math.ceil(low) <= high
            return {"min": low, "max": high, "whole": is_whole or None}
        if self._is_number(checks):
            self._source.notes.append("it is a number with no least and greatest value, so it is kept as text")
        lengths = {"min_length": ("MinChars", "MinChar"), "max_length": ("TotalChars", "TotalChar")}
        used = {
            name: self._limit(limit)
            for name, (limit, kind) in lengths.items()
            if checks.get("Type") in (kind, "CharRange")
        }
        return {"kind": "text", "short": short} | {name: int(count) for name, count in used.items() if count}

    def _rows(self, kind: str, selector: str | None) -> None:
        payload = self._payload
        tags = keyed(self._payload.get("ChoiceDataExportTags"))
        answers = ordered(payload, "Answers", "AnswerOrder")
        grid = self._name
        if kind == "Slider":
            self._stem += _slider_labels(payload)
        for place, (key, choice) in enumerate(self._source.choices.items(), 1):
            # An export numbers a matrix's columns by position, and a slider's by id. Its ImportId always has the id.
            tag = str(tags.get(key) or "").strip()
            name = self._prefix + tag if tag else f"{self._name}_{place if kind == 'Matrix' else key}"
            row: Fields = {"row": shown(choice), "row_key": key}
            if kind == "Slider" or kind == "CS":
                self._add(_range(payload) | {"grid": grid}, f"_{key}", name, **row)
            elif kind == "TE":
                self._source.texts[key] = self._add(self._entry({}) | {"grid": grid}, f"_{key}", name, **row)
            elif selector == "TE":
                for column, answer in answers.items():
                    cell = {"row": f"{shown(choice)} – {shown(answer)}", "row_key": f"{key}/{column}"}
                    part = self._add(
                        self._entry(self._checks) | {"grid": grid}, f"_{key}_{column}", f"{name}_{column}", **cell
                    )
                    self._source.texts[f"{key}/{column}"] = part
            elif selector == "CS":
                raise Lost("it is a matrix of constant sums; make a question of each row")
            else:
                is_tick = len(answers) == 1 and selector != "Profile"  # One point is no scale.
                several = {"kind": "multi"} if payload.get("SubSelector") == "MultipleAnswer" or is_tick else {}
                part = self._add(several | {"grid": grid}, f"_{key}", name, **row)
                row_answers = (
                    keyed(answers.get(key))
                    if selector == "Profile" and "Display" not in keyed(answers.get(key))
                    else {}
                )
                blank: dict[str, Fields] = {answer: {} for answer in answers}
                self._give_options(part, row_answers or (blank if selector == "Profile" else answers))
                if selector == "Bipolar" and ":" in row["row"]:
                    part.row = row["row"].replace(":", " … ", 1)
        for key, choice in self._source.choices.items() if kind != "TE" else ():
            if is_on(choice.get("TextEntry")) and key not in self._source.texts:
                self._text_entry(key, choice)
                self._source.notes.append("a row's box to write in comes after the grid")


def _range(payload: Fields) -> Fields:
    settings = keyed(payload.get("Configuration"))
    limits = {"min": as_number(str(settings.get("CSSliderMin"))), "max": as_number(str(settings.get("CSSliderMax")))}
    if payload.get("Selector") == "STAR":
        return {"min": 0, "max": as_number(str(settings.get("StarCount"))) or 5}
    return {"kind": "text", "short": True} if None in limits.values() else limits


def _slider_labels(payload: Fields) -> str:
    """Write out a slider's labels, which are spread evenly along it. Here a slider is a box for a number."""
    labels = [wording.plain(shown(label)) for label in keyed(payload.get("Labels")).values()]
    limits = _range(payload)
    if len(labels) < 2 or "min" not in limits:
        return ""
    step = (limits["max"] - limits["min"]) / (len(labels) - 1)
    return "".join(
        f"<br>{as_text(round(limits['min'] + n * step, 2))} = {label}" for n, label in enumerate(labels) if label
    )


def _options(payload: Fields, choices: dict[str, Fields], is_scale: bool) -> tuple[list[Fields], dict[str, float]]:
    """Make a question's options, and give the value of each of Qualtrics' ids."""
    recodes = keyed(payload.get("RecodeValues"))
    names = keyed(payload.get("VariableNaming"))
    labels = {key: wording.plain(shown(choice)) for key, choice in choices.items()}
    by_recode = dict[float, list[str]]()
    for key, label in labels.items():
        # An x marks a choice that is carried forward.
        recode = as_number(str(recodes.get(key, "")).strip() or key.lstrip("x"))
        if recode is None:
            raise Lost(f"the recode of {label!r} is not a number")
        if recode in by_recode and (key not in recodes or not is_scale):
            recode = max(by_recode) + 1
        by_recode.setdefault(recode, []).append(key)  # Choices that share a recode cannot be told apart in an export.
    options: list[Fields] = []
    analysed = keyed(payload.get("AnalyzeChoices"))
    for recode, keys in by_recode.items():
        label = " / ".join(labels[key] for key in keys)
        exported = dict.fromkeys(
            text for key in keys for text in (labels[key], wording.plain(str(names.get(key) or "")))
        )
        options.append({"value": recode, "label": label, "aliases": [t for t in exported if t and t != label] or None})
        if is_scale and all(analysed.get(key) == "No" for key in keys):  # "exclude from analysis"
            options[-1]["missing"] = True
    if is_scale and not any(str(recodes.get(key, "")).strip() for key in labels):
        options = _as_displayed(options)
    return options, {
        key: option["value"] for option, keys in zip(options, by_recode.values(), strict=True) for key in keys
    }


def _as_displayed(options: list[Fields]) -> list[Fields]:
    """Give options the numbers that their labels state, or else values that count up in their displayed order.

    With no recodes Qualtrics sends choice ids, which keep the history of the editing and need not be a scale.
    """
    ids = [option["value"] for option in options]
    values = None
    with suppress(Unclear):
        values = scales.values_in([option["label"] for option in options])
    if values is None or len(set(values)) < len(values):
        counts_up = all(later == earlier + 1 for earlier, later in pairwise(ids))
        values = ids if counts_up else list(range(1, len(ids) + 1))
    if values == ids:
        return options
    return [option | {"value": value, "code": option["value"]} for option, value in zip(options, values, strict=True)]
