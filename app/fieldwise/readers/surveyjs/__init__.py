"""Read a SurveyJS survey's JSON. Each page is a module."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from fieldwise.questionnaire.conditions import written
from fieldwise.readers import logic, scales
from fieldwise.readers.assembly import Assembly
from fieldwise.readers.logic import Logic, Lost, both
from fieldwise.readers.questionnaires import Fields, Questionnaire
from fieldwise.readers.surveyjs import questions
from fieldwise.readers.surveyjs.expressions import Expressions

NOT_FOLLOWED = ["validators", "enableIf", "requiredIf", "defaultValue", "defaultValueExpression", "setValueIf"]
NOT_FOLLOWED += ["resetValueIf", "readOnly", "maskType"]
OF_THE_SURVEY = dict.fromkeys(("navigateToUrl", "navigateToUrlOnCondition"), ", so set link.complete_url")
OF_THE_SURVEY |= dict.fromkeys(("completedHtml", "completedHtmlOnCondition"), ", so set link.words.finished")
OF_THE_SURVEY |= {"title": ", so set the study's title", "description": ", so put it in link.consent"}
OF_THE_SURVEY |= dict.fromkeys(("timeLimit", "timeLimitPerPage", "maxTimeToFinish", "logo"), "")
HIDING = ("choicesVisibleIf", "rowsVisibleIf", "columnsVisibleIf")


@dataclass
class _Element:
    name: str
    settings: Fields
    conditions: list[str]  # The conditions are its own, and those of its panels.
    shuffle_with: str | None
    questions: list[Fields] = field(default_factory=list)
    lost: Lost | None = None


def read(survey: Fields) -> Questionnaire:
    result = Questionnaire()
    known = dict[str, _Element]()
    pages = [(page, list(_elements(page, [], survey))) for page in survey.get("pages") or [survey]]
    for element in (element for _, elements in pages for element in elements):
        _read_element(element, known)
    everything = [question for parsed in known.values() for question in parsed.questions]
    lost = {name for name, parsed in known.items() if parsed.lost} | {
        calculated["name"] for calculated in survey.get("calculatedValues", [])
    }
    expressions = Expressions(result, everything, lost)
    assembly = Assembly(result, {entry["id"] for entry in everything})
    skips = _triggers(survey, result)
    names = set[str]()
    for place, (page, elements) in enumerate(pages, 1):
        name = str(page.get("name") or "").strip()
        names.add(name := name if name and name not in names else f"page{place}")
        assembly.start_module(name, _all(expressions, _conditions(page) if page is not survey else []))
        for setting in (part for part in ("title", "description") if page is not survey and page.get(part)):
            result.note(name, f"the page's {setting} is not shown: {page[setting]}")
        for element in elements:
            skips = [skip for skip in skips if skip.get("gotoName") != element.name]
            passed = [skip["expression"] for skip in skips if _reads_earlier(skip["expression"], assembly, everything)]
            _add(assembly, result, expressions, element, [f"not ({expression})" for expression in passed])
    for trigger in survey.get("triggers", []):
        if trigger["type"].lower().removesuffix("trigger") == "complete":
            assembly.add_screener("the complete trigger", _all(expressions, [trigger.get("expression") or "?"]))
    assembly.finish()
    for setting, remedy in OF_THE_SURVEY.items():
        if survey.get(setting):
            result.note(setting, f"it is not followed{remedy}: {survey[setting]}")
    return result


def _conditions(container: Fields) -> list[str]:
    """List an element's own conditions. A condition outranks `visible`."""
    return [container["visibleIf"]] if container.get("visibleIf") else ["false"] * (container.get("visible") is False)


def _elements(container: Fields, conditions: list[str], survey: Fields) -> Iterator[_Element]:
    orders = (owner.get(name) for owner in (container, survey) for name in ("questionOrder", "questionsOrder"))
    moves = str(container.get("name") or "page") if next(filter(None, orders), None) == "random" else None
    for element in container.get("elements") or container.get("questions") or []:
        settings = element | {"type": element["type"].lower()}
        inherited = conditions + _conditions(element)
        if settings["type"] != "panel":
            yield _Element(str(element.get("valueName") or element["name"]), settings, inherited, moves)
            continue
        heading = "".join(
            f"<p>{questions.raw(element[name])}</p>" for name in ("title", "description") if element.get(name)
        )
        if heading and element.get("name"):
            yield _Element(str(element["name"]), {"type": "html", "html": heading}, inherited, None)
        yield from _elements(element, inherited, survey)


def _read_element(element: _Element, known: dict[str, _Element]) -> None:
    try:
        if element.name in known:
            raise Lost("another question has the same name")
        known[element.name] = element
        if source := element.settings.get("choicesFromQuestion"):
            element.settings = element.settings | {"choices": _carried(element.settings, known.get(source))}
        if hiding := next((name for name in HIDING if element.settings.get(name)), None):
            raise Lost(f"its {hiding} has no match here; put a visibleIf on each choice")
        element.questions = questions.read(element.settings, element.name)
    except Lost as lost:
        element.lost = lost


def _carried(settings: Fields, source: _Element | None) -> list[Fields]:
    if not source or not source.questions or not source.settings.get("choices"):
        raise Lost("its choices come from a question that is left out, or has none")
    form = {"selected": "{} anyof [{}]", "unselected": "not ({} anyof [{}])"}.get(
        settings.get("choicesFromQuestionMode", "")
    )
    options = (
        option
        for option in source.questions[0]["options"]
        if option.get("code") not in ("none", "other", "refused", "dontknow")
    )
    return [
        {"value": (code := option.get("code", option["value"])), "text": option["label"]}
        | {"visibleIf": form and form.format(f"{{{source.name}}}", written(str(code).removesuffix(".0")))}
        for option in options
    ]


def _triggers(survey: Fields, result: Questionnaire) -> list[Fields]:
    """Return the triggers that skip, and deal with the rest."""
    kinds = [(entry["type"].lower().removesuffix("trigger"), entry) for entry in survey.get("triggers", [])]
    for kind, trigger in kinds:
        if kind not in ("skip", "complete"):
            result.skip(f"the {kind} trigger", f"it is not run when {trigger.get('expression')}")
    for calculated in survey.get("calculatedValues", []):
        result.skip(str(calculated["name"]), "it is a calculated value")
    return [trigger for kind, trigger in kinds if kind == "skip" and trigger.get("expression")]


def _reads_earlier(expression: str, assembly: Assembly, everything: list[Fields]) -> bool:
    read = [question["id"] for question in everything if f"{{{question['id']}}}".casefold() in expression.casefold()]
    return bool(read) and all(map(assembly.has, read))


def _all(expressions: Expressions, conditions: list[str]) -> Logic | Lost:
    try:
        return both(*map(expressions.condition, conditions))
    except Lost as lost:
        return lost


def _add(
    assembly: Assembly, result: Questionnaire, expressions: Expressions, element: _Element, more: list[str]
) -> None:
    name = element.name
    settings = element.settings
    if element.lost:
        return assembly.add(
            {"id": name, "kind": "info" if settings["type"] in ("html", "image") else None}, element.lost
        )
    if ignored := [setting for setting in NOT_FOLLOWED if settings.get(setting) not in (None, False, "", [])]:
        result.note(name, f"these settings are not followed: {', '.join(ignored)}")
    for question in element.questions:
        shown_if = _all(expressions, [*element.conditions, *more, question.get("ask_if") or "true"])
        moves = element.shuffle_with and f"{element.shuffle_with}/{name}"
        moves = "/".join(filter(None, (moves, question.get("shuffle_with")))) or None
        try:
            question = _piped(expressions, question) | {"shuffle_with": moves}
            if "options" in question:
                tested = [
                    (_piped(expressions, option), expressions.condition(option.get("ask_if")))
                    for option in question["options"]
                ]
                question["options"] = [
                    option | {"ask_if": logic.text_of(when)} for option, when in tested if when is not False
                ]
        except Lost as lost:
            shown_if = lost
        assembly.add(question, shown_if)
    first = element.questions[0] if element.questions else {}
    if scales.hides_numbers([option for option in first.get("options", ()) if "code" in option]) and not first.get(
        "kind"
    ):
        result.note_values(name, "some of its labels are numbers, and these are the values", first["options"])
    if first and questions.has_other_count(settings, first):
        result.note_values(name, "SurveyJS does not follow its rateCount, and shows", first["options"])
    return None


def _piped(expressions: Expressions, fields: Fields) -> Fields:
    return fields | {
        name: expressions.piped(fields[name]) for name in ("text", "html", "row", "label") if fields.get(name)
    }
