"""Add a block's questions to the survey, with their logic, piping, pages and order."""

import re
from dataclasses import replace
from typing import NamedTuple

from fieldwise.readers import logic, wording
from fieldwise.readers.assembly import Assembly
from fieldwise.readers.logic import Logic, Lost, both, either
from fieldwise.readers.qsf.questions import UNSEEN, Part, Source, is_on, keyed, shown
from fieldwise.readers.qsf.scope import Scope
from fieldwise.readers.qsf.survey import Cases, Data, QualtricsModule, Survey
from fieldwise.readers.questionnaires import Fields
from fieldwise.values import as_number

RANDOM = "{~Randomized~}"
_RELATIVE = re.compile(r"""(src=["']?)(/(?:CP|ControlPanel|WRQualtrics\w+)/)""")


class Order(NamedTuple):
    """Of a block's questions, or a question's choices, by their ids."""

    keys: list[str]
    moving: set[str]
    shown_if: dict[str, Logic]


def add(assembly: Assembly, survey: Survey, module: QualtricsModule) -> None:
    paths = [occurrence.path for occurrence in module.occurrences]
    known = [path for path in paths if not isinstance(path, Lost)]
    path = either(*known)
    lost = next((path for path in paths if isinstance(path, Lost)), None) if path is not True else None
    assembly.start_module(module.name, lost or path, module.occurrences[0].shuffle_with)
    scope = Scope(survey, _data_of(module), path, module)
    options = keyed(module.block.get("Options"))
    style = {"RandomWithXPerPage": "All", "RandomWithOnlyX": "SubSet", "Advanced": "Advanced"}.get(
        str(options.get("RandomizeQuestions"))
    )
    advanced = keyed(keyed(options.get("Randomization")).get("Advanced"))
    settings = {"Type": style, "Advanced": advanced, "TotalRandSubset": advanced.get("TotalRandSubset")}
    seen = [key for key, source in module.sources.items() if source.payload["QuestionType"] not in UNSEEN]
    order = _order(survey, f"{module.name} shown", settings, {key: module.sources[key].name for key in seen})
    breaks = _breaks(module)
    if order.moving and (breaks & order.moving or as_number(str(advanced.get("QuestionsPerPage")))):
        survey.result.note(module.name, "its shuffled questions are shown on one page")
    after_break = False
    for key in [*order.keys, *(source_key for source_key in module.sources if source_key not in order.keys)]:
        source = module.sources[key]
        if key in breaks and not (after_break and key in order.moving):
            assembly.new_page()
        after_break = key in order.moving
        moves = f"shuffled/{key}" if key in order.moving else None
        _add_question(assembly, replace(scope, name=source.name), source, order.shown_if.get(key, True), moves)


def _data_of(module: QualtricsModule) -> Data:
    """Gather the embedded data that a block can read.

    A block that stands in several branches reads each one's own values.
    """
    usable = [occurrence for occurrence in module.occurrences if not isinstance(occurrence.path, Lost)]
    data = Data()
    for name in dict.fromkeys(name for occurrence in usable for name in occurrence.data):
        by_path = [(occurrence.path, occurrence.data.get(name, ())) for occurrence in usable]
        data[name] = by_path[0][1]
        if len({cases for _, cases in by_path}) > 1:
            live = [(path, _under(cases, path)) for path, cases in by_path]  # type: ignore[arg-type]
            data[name] = live[0][1]
            if len({frozenset(cases) for _, cases in live}) > 1:
                data[name] = tuple((both(path, when), value) for path, cases in live for when, value in cases)  # type: ignore[arg-type]
    return data


def _under(cases: Cases, path: Logic) -> Cases:
    """Keep the cases that can hold on a path, up to the first that must."""
    live: list[tuple[Logic, str | Lost]] = []
    for when, value in cases:
        if (when := logic.given(when, path)) is not False and either(*(earlier for earlier, _ in live)) is not True:
            live.append((when, value))
    return tuple(live)


def _breaks(module: QualtricsModule) -> set[str]:
    """Name the questions that start a page. One does after any skip logic."""
    breaks = set()
    is_due = False
    for entry in module.block.get("BlockElements") or []:
        source = module.sources.get(entry.get("QuestionID"))
        if source and source.payload["QuestionType"] not in UNSEEN:
            breaks |= {entry["QuestionID"]} if is_due else set()
            is_due = bool(entry.get("SkipLogic"))
        is_due |= entry.get("Type") == "Page Break"
    return breaks


def _order(survey: Survey, name: str, settings: Fields, labels: dict[str, str]) -> Order:
    """Read a randomisation. A random subset is an experiment, so that each of its members is shown as often."""
    keys = list(labels)
    advanced = keyed(settings.get("Advanced"))
    kind = settings.get("Type")
    if kind not in ("All", "SubSet", "Advanced"):
        return Order(keys, set(), {})

    def listed(field: str) -> list[str]:
        return [str(key) for key in keyed(advanced.get(field)).values() if str(key) in labels or key == RANDOM]

    subset = keys * (kind == "SubSet")
    count = settings.get("TotalRandSubset")
    hidden = list[str]()
    moving = keys
    if kind == "Advanced":
        subset = listed("RandomSubSet")
        count = advanced.get("TotalRandSubset")
        hidden = listed("Undisplayed")
        moving = listed("RandomizeAll") + subset
        coming = iter(moving)
        placed = [next(coming, None) if key == RANDOM else key for key in listed("FixedOrder")]
        last = max((place for place, key in enumerate(placed) if key in moving), default=len(placed) - 1) + 1
        keys = list(dict.fromkeys(filter(None, [*placed[:last], *coming, *placed[last:], *keys])))
    shown_if: dict[str, Logic] = dict.fromkeys(hidden, False)
    if 0 < (pick := int(as_number(str(count)) or 0)) < len(subset):
        shown_if |= zip(subset, survey.experiment(name, [labels[key][:60] or key for key in subset], pick), strict=True)
    return Order(keys, set(moving) if len(moving) > 1 else set(), shown_if)


def _add_question(assembly: Assembly, scope: Scope, source: Source, drawn: Logic, moves: str | None) -> None:
    payload = source.payload
    result = scope.survey.result
    if (payload.get("QuestionJS") and _does_something(str(payload["QuestionJS"]))) or "<script" in str(
        payload.get("QuestionText")
    ):
        result.note(source.name, "its JavaScript is not run")
    if source.lost:
        is_screen = payload["QuestionType"] == "DB"
        return (
            assembly.add({"id": source.name, "kind": "info"}, Lost(source.lost))
            if is_screen
            else result.skip(source.name, source.lost)
        )
    settings = keyed(payload.get("Randomization"))
    labels = {key: wording.plain(shown(choice)) for key, choice in source.choices.items()}
    order = _order(scope.survey, f"{source.name} shown", settings, labels)
    if settings.get("Type") == "ScaleReversal" or keyed(payload.get("AnswerRandomization")).get("Type") not in (
        None,
        "None",
    ):
        source.notes.append("its scale is shown in the same order to everyone")
    if payload.get("DefaultChoices"):
        source.notes.append("it has no answer filled in beforehand")
    for text in dict.fromkeys(source.notes):
        result.note(source.name, text)
    places = {key: place for place, key in enumerate(order.keys)}
    rows = sorted(
        source.parts,
        key=lambda part: (part.fields.get("grid") is None, _column(part), places.get(part.row_key or "", 0)),
    )
    for part in rows if source.has_rows else source.parts:
        inner = replace(scope, fills={})
        try:
            when = _shown_if(inner, source, part, order)
            fields: Fields = _worded(inner, part, order) | {"shuffle_with": _moves_with(part, order, moves)}
        except Lost as lost:
            assembly.add(part.fields, lost)
            continue
        if part.beside and not assembly.has(part.beside.fields["id"]):
            continue
        assembly.add(fields | {"fills": inner.fills}, True if part.beside else both(drawn, when))
        if any("code" in option for option in fields.get("options", [])):
            cause = "it has no recodes, and its choice ids are not its scale, so they are kept as codes for the values"
            result.note_values(fields["id"], cause, fields["options"])
    return None


def _column(part: Part) -> int:
    """Return a part's column in a side-by-side question, or 0."""
    match = re.search(r"#(\d+)_", part.fields.get("import_id", ""))
    return int(match[1]) if match else 0


def _does_something(script: str) -> bool:
    """Whether a script has any code of its own. Qualtrics writes three empty handlers into every script."""
    return bool(re.sub(r"/\*.*?\*/|Qualtrics\.SurveyEngine\.\w+|function|[\s(){};]", "", script, flags=re.DOTALL))


def _shown_if(scope: Scope, source: Source, part: Part, order: Order) -> Logic:
    key = (part.row_key or "").partition("/")[0]
    row = scope.condition(keyed(source.choices.get(key)).get("DisplayLogic"))
    return logic.given(both(scope.shown_if(source), row, order.shown_if.get(key, True)), scope.path)


def _moves_with(part: Part, order: Order, moves: str | None) -> str | None:
    if part.row_key not in order.moving:
        return moves
    return f"{moves}/{part.fields['grid']}" if moves else str(part.fields["grid"]).replace("/", " ")


def _html(scope: Scope, text: str) -> str:
    return _RELATIVE.sub(lambda match: match[1] + scope.survey.host + match[2], scope.piped(text))


def _worded(scope: Scope, part: Part, order: Order) -> Fields:
    fields = part.fields | wording.worded(_html(scope, part.stem))
    row = wording.worded(_html(scope, part.row or ""))
    if row["text"]:
        fields["text"] = f"{fields['text']} {row['text']}".strip()[:10_000]
    if "<img" in row.get("html", ""):  # A grid's rows have no room for pictures.
        fields |= {"html": f"{fields.get('html') or wording.plain(part.stem)}<br>{row['html']}", "grid": None}
    elif row["text"] and "grid" in fields:
        fields["row"] = row["text"]
    else:
        fields["grid"] = None
        if row["text"] and "html" in fields:
            fields["html"] += f"<br>{_html(scope, part.row or '')}"
    if "options" in fields:
        option_order = order if not part.row_key else Order(list(part.choices), set(), {})
        fields |= {"options": _options(scope, part, option_order), "shuffle": bool(option_order.moving)}
    return fields


def _options(scope: Scope, part: Part, order: Order) -> list[Fields]:
    by_value = {option["value"]: option for option in part.fields["options"]}
    options = []
    for key in order.keys:
        choice = part.choices[key]
        option = by_value.pop(part.values[key], None)
        when = logic.given(both(scope.condition(choice.get("DisplayLogic")), order.shown_if.get(key, True)), scope.path)
        if option is None or when is False:
            continue
        image = keyed(choice.get("Image"))
        picture = scope.survey.picture(image.get("ImageLocation") or choice.get("GraphicID"), image.get("Display"))
        is_merged = list(part.values.values()).count(option["value"]) > 1
        words = wording.worded(picture + _html(scope, option["label"] if is_merged else shown(choice)), "label")
        option = (
            option | words | {"ask_if": logic.text_of(when), "fixed": bool(order.moving) and key not in order.moving}
        )
        options.append(
            option | {"exclusive": part.fields.get("kind") == "multi" and is_on(choice.get("ExclusiveAnswer"))}
        )
    return options
