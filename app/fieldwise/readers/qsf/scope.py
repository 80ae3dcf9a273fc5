"""What Qualtrics' logic and piped text mean at one point of the flow."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from fieldwise.questionnaire import formatting
from fieldwise.questionnaire.conditions import Reference
from fieldwise.readers import logic, wording
from fieldwise.readers.logic import InArms, Logic, Lost, both, compared, either, negated
from fieldwise.readers.qsf.questions import Part, Source, is_on, keyed, shown
from fieldwise.readers.qsf.survey import Cases, Data, QualtricsModule, Survey
from fieldwise.readers.questionnaires import Fields
from fieldwise.values import as_text

OPERATORS = {
    "EqualTo": "=",
    "NotEqualTo": "!=",
    "GreaterThan": ">",
    "GreaterThanOrEqual": ">=",
    "LessThan": "<",
    "LessThanOrEqual": "<=",
    "Empty": "empty",
    "NotEmpty": "notempty",
    "Contains": "contains",
    "DoesNotContain": "notcontains",
}
PIPE = re.compile(r"\$\{([^{}]*)\}")
_LOCATOR = re.compile(r"q://([^/]+)/(\w+)(?:/([^?]*))?(\?.*)?")
_ONE_NAME = re.compile(r"\{([^{}]+)\}")
_OF_NO_ANSWER = {"Selected": False, "Displayed": False, "NotEmpty": False}
_OF_NO_ANSWER |= {"NotSelected": True, "NotDisplayed": True, "Empty": True}
_TYPED = ("ChoiceTextEntryValue", "ChoiceNumericEntryValue", "AnswerTextEntryValue", "TextEntryValue")


@dataclass
class Scope:
    """Every method may raise Lost."""

    survey: Survey
    data: Data
    path: Logic = True
    module: QualtricsModule | None = None
    fills: dict[str, dict[str, str]] = field(default_factory=dict)  # These are the fills that piping has called for.
    name: str = ""  # Notes use this name for what is being read.

    # Conditions

    def condition(self, expression: Fields | None) -> Logic:
        """Read a display or branch condition.

        And binds more tightly than Or, within a set of statements and between sets.
        """
        sets = [group for _, group in sorted(_numbered(expression).items())]
        return _chained([(group.get("Type") == "AndIf", self._statements(group)) for group in sets]) if sets else True

    def _statements(self, statements: Fields) -> Logic:
        ordered = [entry for _, entry in sorted(_numbered(statements).items())]
        if len({entry.get("Conjuction") for entry in ordered[1:]}) > 1:
            self.survey.result.note(self.name, "its logic mixes And with Or; And was taken first, so check it")
        return _chained([(str(entry.get("Conjuction")).lower() == "and", self.statement(entry)) for entry in ordered])

    def statement(self, statement: Fields) -> Logic:
        kind = statement.get("LogicType")
        left = statement.get("LeftOperand")
        operator = statement.get("Operator")
        if kind == "BooleanValue":
            return is_on(statement.get("Value"))
        if kind == "Question":
            return self._about_question(
                str(left or statement["ChoiceLocator"]), str(operator), statement.get("RightOperand")
            )
        if kind == "EmbeddedField":
            return self._test(self._field(str(left).strip()), str(operator), statement.get("RightOperand"))
        if kind == "LoopAndMerge":
            return self._test(self.cases(str(left)), str(operator), statement.get("RightOperand"))
        raise Lost(f"its logic reads something that only Qualtrics knows ({kind})")

    def _find(self, locator: str) -> tuple[QualtricsModule, Source, str, list[str]]:
        match = _LOCATOR.fullmatch(locator.replace("%23", "#"))
        name = match[1].partition("#")[0] if match else ""
        known = self.survey.sources.get(self.module.prefix + name if self.module else "") or self.survey.sources.get(
            name
        )
        if not match or not known or known[1].lost:
            raise Lost(f"it rests on {known[1].name if known else name or locator}, which is left out or comes later")
        module, source = known
        if column := match[1].partition("#")[2]:  # The column is that of a side-by-side question.
            source = replace(source, parts=[part for part in source.parts if f"#{column}_" in part.fields["import_id"]])
        return module, source, match[2], [segment for segment in (match[3] or "").split("/") if segment]

    def _about_question(self, locator: str, operator: str, right: Any) -> Logic:
        module, source, what, keys = self._find(locator)
        if self._comes_later(source) and operator in _OF_NO_ANSWER:
            self.survey.result.note(self.name, f"its logic reads {source.name}, which comes later and so is blank")
            return _OF_NO_ANSWER[operator]
        if operator in ("Displayed", "NotDisplayed"):
            result = self.displayed(module, source, keys[0] if keys and what != "QuestionDisplayed" else None)
        elif operator in ("Selected", "NotSelected"):
            result = _selected(source, what, keys)
        elif what == "SelectedChoicesCount" and not source.has_rows:
            return self._count(source.part(), operator, right)
        else:
            return self._test(self.cases(locator), operator, right)
        return negated(result) if operator.startswith("Not") else result

    def _comes_later(self, source: Source) -> bool:
        names = [candidate.name for candidate in self.module.sources.values()] if self.module else []
        return self.name in names and source.name in names[names.index(self.name) + 1 :]

    def displayed(self, module: QualtricsModule, source: Source, choice: str | None = None) -> Logic:
        paths = [occurrence.path for occurrence in module.occurrences]
        if lost := next((path for path in paths if isinstance(path, Lost)), None):
            raise lost
        there = replace(self, module=module, name=source.name)
        of_choice = there.condition(keyed(source.choices.get(choice or "")).get("DisplayLogic"))
        path = True if module is self.module else either(*paths)  # type: ignore[arg-type]
        return both(path, there.shown_if(source), of_choice)

    def shown_if(self, source: Source) -> Logic:
        """Say when a question is shown within its block: its display logic holds, and nothing has skipped past it."""
        assert self.module
        order = list(self.module.sources)
        skipped = list[Logic]()
        place = order.index(source.payload["QuestionID"])
        for entry in self.module.block["BlockElements"]:
            if entry.get("QuestionID") in order[:place] and entry.get("SkipLogic"):
                for destination, when in self.skips(entry):
                    if destination == "ENDOFBLOCK" or destination in order[place + 1 :]:
                        skipped.append(when)
        display_logic = [source.payload.get(field) for field in ("DisplayLogic", "InPageDisplayLogic")]
        # Live logic shows and hides a question as its page is filled in, so it may read the question itself.
        is_live = display_logic[1] or is_on(keyed(display_logic[0]).get("inPage"))
        if any(f"q://{later}/" in str(display_logic) for later in order[place : None if is_live else place + 1]):
            raise Lost("its logic reads a question that comes later")
        return both(negated(either(*skipped)), *map(replace(self, name=source.name).condition, display_logic))

    def skips(self, entry: Fields) -> list[tuple[str, Logic]]:
        """List where a question skips to, and when. Only its first skip that holds is taken."""
        assert self.module
        source = self.module.sources[entry["QuestionID"]]
        conditions = list[tuple[str, Logic]]()
        if source.name not in self.module.skips:
            for skip in keyed(entry["SkipLogic"]).values():
                locator = str(skip.get("Locator") or skip["ChoiceLocator"])
                operator = str(skip["Condition"])
                when = replace(self, name=source.name)._about_question(locator, operator, skip.get("Value"))
                when = (
                    when if operator in ("Selected", "NotEmpty", "NotDisplayed") else both(self.shown_if(source), when)
                )
                conditions.append(
                    (
                        str(skip["SkipToDestination"]),
                        both(when, negated(either(*(earlier for _, earlier in conditions)))),
                    )
                )
            self.module.skips[source.name] = conditions
        return self.module.skips[source.name]

    def _count(self, part: Part, operator: str, right: Any) -> Logic:
        """Read a comparison of how many options were chosen. Only none against some can be carried over."""
        outcomes = [logic.is_true(n, OPERATORS.get(operator, "="), right) for n in range(len(part.values) + 1)]
        if len(set(outcomes[1:] if part.fields.get("kind") else outcomes[1:2])) > 1 or operator not in OPERATORS:
            raise Lost("its logic counts how many choices were ticked")
        return (
            outcomes[0]
            if outcomes[0] == outcomes[1]
            else compared(part.fields["id"], "empty" if outcomes[0] else "notempty")
        )

    def _test(self, cases: Cases, operator: str, right: Any) -> Logic:
        if operator not in OPERATORS:
            raise Lost(f"its logic uses {operator}, which has no match here")
        sign = OPERATORS[operator]
        constant = self._operand(right)
        constant = None if sign.endswith("empty") else constant
        result = list[Logic]()
        earlier = list[Logic]()
        for when, value in self._live(cases):
            result.append(both(when, negated(either(*earlier)), self._compare(value, sign, constant)))
            earlier.append(when)
        return either(*result, both(negated(either(*earlier)), self._compare("", sign, constant)))

    def _operand(self, right: Any) -> Any:
        text = self.piped("" if right is None else str(as_text(right)), may_fill=False).strip()
        match = _ONE_NAME.fullmatch(text)
        if "{" in text and (not match or self._options(match[1])):
            raise Lost("its logic compares two piped texts")
        return Reference(match[1]) if match else text

    def _options(self, name: str) -> list[Fields]:
        parts = (part for _, source in self.survey.sources.values() for part in source.parts)
        return next((part.fields.get("options", []) for part in parts if part.fields["id"] == name), [])

    def _compare(self, value: str, sign: str, constant: Any) -> Logic:
        match = _ONE_NAME.fullmatch(value)
        if not match and ("{" in value or isinstance(constant, Reference)):
            if "{" in value or sign not in ("=", "!="):
                raise Lost("its logic reads a text that is put together from several parts")
            return compared(constant.name, sign, value)
        if not match:
            return logic.is_true(value, sign, constant)
        if constant == "" and sign in ("=", "!="):
            return compared(match[1], "empty" if sign == "=" else "notempty")
        if not (options := self._options(match[1])) or sign.endswith("empty"):
            return compared(match[1], sign, constant)
        fitting = [option["value"] for option in options if logic.is_true(option["label"], sign, constant)]
        blank = logic.is_true(None, sign, constant) and compared(match[1], "empty")
        return either(bool(fitting) and compared(match[1], "anyof", fitting), blank)

    # Piped text

    def piped(self, text: str, may_fill: bool = True) -> str:
        """Return a text with each piped piece put in, or left in braces for the field."""
        if "$e{" in text:
            raise Lost("it pipes the result of a calculation")
        return PIPE.sub(lambda match: self._piece(match[1].strip(), may_fill), text)

    def cases(self, locator: str) -> Cases:
        if locator.startswith("e://Field/"):
            return self._field(locator.removeprefix("e://Field/").replace("%20", " "))
        if locator.startswith("lm://") and self.module and self.module.prefix:
            turns = self.survey.modules[self.module.block["ID"]]
            what = locator.removeprefix("lm://")
            is_shuffled = keyed(self.module.block["Options"].get("LoopingOptions")).get("Randomization") not in (
                None,
                "None",
            )
            if what.startswith("Field/"):
                return ((True, self.piped(self.module.merged.get(what[6:], ""))),)
            if what == "TotalLoops" or (what == "CurrentLoopNumber" and not is_shuffled):
                return (
                    (
                        True,
                        str(
                            len(turns)
                            if what == "TotalLoops"
                            else 1 + [turn is self.module for turn in turns].index(True)
                        ),
                    ),
                )
        if not locator.startswith("q://"):
            raise Lost(f"it pipes ${{{locator}}}, which only Qualtrics knows")
        _, source, what, keys = self._find(locator)
        if what in _TYPED:
            part = source.texts.get("/".join(keys)) if what != "ChoiceNumericEntryValue" else None
            return (
                (True, _named(part or source.part(keys[0] if source.has_rows and keys else None), has_options=False)),
            )
        if what == "SelectedAnswer" or (
            what == "ChoiceGroup" and keys in (["SelectedChoices"], ["SelectedChoicesTextEntry"])
        ):
            return ((True, _named(source.part(keys[0] if what == "SelectedAnswer" else None), has_options=True)),)
        if (
            what in ("SelectedChoicesRecode", "SelectedAnswerRecode")
            and "kind" not in (part := source.part(*keys[:1])).fields
        ):
            options = part.fields.get("options", [])
            return tuple(
                (compared(part.fields["id"], "=", o["value"]), str(as_text(o.get("code", o["value"])))) for o in options
            )
        if what == "QuestionText" or (what == "ChoiceDescription" and keys):
            return (
                (True, self.piped(shown(source.choices[keys[0]]) if keys else str(source.payload["QuestionText"]))),
            )
        raise Lost(f"it pipes ${{{locator}}}, which has no match here")

    def _field(self, name: str) -> Cases:
        """Find the values of an embedded field. One that nothing in the survey sets comes with the link."""
        survey = self.survey
        survey.fields_read.add(name)
        if re.search(rf"set(JS)?EmbeddedData\(\s*[\"']{re.escape(name.removeprefix('__js_'))}[\"']", survey.scripts):
            raise Lost(f"it reads the field {name}, which a script sets")
        if name in self.data:
            return self.data[name]
        if name.startswith(("Q_", "SC_")) or name in survey.ids or "{" in name or not name:
            raise Lost(f"it reads the field {name}, which only Qualtrics knows")
        if name not in survey.result.attributes:
            survey.result.attributes.append(name)
            survey.names.add(name)
            survey.result.note(name, "the survey reads this field and never sets it, so it is an attribute")
        return ((True, f"{{{name}}}"),)

    def _live(self, cases: Cases) -> list[tuple[Logic, str]]:
        """Keep the cases that can still hold here."""
        live: list[tuple[Logic, str]] = []
        for when, value in cases:
            if (when := logic.given(when, self.path)) is not False:
                if isinstance(value, Lost):
                    raise value
                live.append((when, value))
                if logic.given(either(*(earlier for earlier, _ in live)), self.path) is True:
                    break
        return live

    def _piece(self, locator: str, may_fill: bool) -> str:
        cases = self._live(self.cases(locator))
        name = re.sub(r"[^\w .-]", "_", locator.removeprefix("e://Field/"))
        if not cases or cases[0][0] is True:
            return cases[0][1] if cases else ""
        if any("{" in value for _, value in cases):
            raise Lost(f"it pipes the field {name}, which has an answer piped into it under a condition")
        has_markup = any("<" in value for _, value in cases)
        versions = {"": wording.plain} | ({formatting.MARKUP: str} if has_markup else {})
        experiments = {when.experiment if isinstance(when, InArms) and when.pick == 1 else None for when, _ in cases}
        if len(experiments) == 1 and (experiment := experiments.pop()):
            name = self._set_by_arms(self.survey.experiments[experiment], name, cases, versions)
        elif may_fill:
            for ending, convert in versions.items():
                self.fills[name + ending] = _fill([(when, convert(value)) for when, value in cases])
        else:
            raise Lost(f"it reads the field {name} inside another, and its value depends on a condition")
        return f"{{{name}{formatting.MARKUP * has_markup}}}"

    def _set_by_arms(
        self, experiment: Fields, name: str, cases: list[tuple[Any, str]], versions: dict[str, Any]
    ) -> str:
        values = {arm: value for when, value in reversed(cases) for arm in when.arms}
        if (
            len(versions) == 1
            and all(arm == wording.plain(value) for arm, value in values.items())
            and name == experiment["id"]
        ):
            return name
        arms = {arm["id"]: arm.setdefault("sets", {}) for arm in experiment["arms"] if arm["id"] in values}
        for free in (name, f"{experiment['id']}.{name}", self.survey.free_name(f"{experiment['id']}.{name}")):
            is_ours = all(sets.get(free) == wording.plain(values[arm]) for arm, sets in arms.items())
            if is_ours or free not in self.survey.ids | self.survey.names:
                break
        for ending, convert in versions.items():
            self.survey.names.add(free + ending)
            for arm, sets in arms.items():
                sets[free + ending] = convert(values[arm])
        return free


def _numbered(collection: Any) -> dict[int, Fields]:
    return {int(key): item for key, item in keyed(collection).items() if key.isdigit()}


def _chained(terms: list[tuple[bool, Logic]]) -> Logic:
    """Join terms with And and Or. Each term says whether it follows an And."""
    alternatives: list[Logic] = []
    for is_and, term in terms:
        alternatives.append(both(alternatives.pop(), term) if is_and and alternatives else term)
    return either(*alternatives) if alternatives else True


def _named(part: Part, has_options: bool) -> str:
    if bool(part.fields.get("options")) != has_options or part.fields.get("kind") in ("info", "allocate"):
        raise Lost(f"it reads one entry of {part.fields['id']}, which has no match here")
    return f"{{{part.fields['id']}}}"


def _selected(source: Source, what: str, keys: list[str]) -> Logic:
    def chosen(part: Part, key: str) -> Logic:
        if part.fields.get("kind") not in (None, "multi") or "options" not in part.fields:
            raise Lost(f"its logic reads one entry of {part.fields['id']}, which has no match here")
        return key in part.values and compared(
            part.fields["id"], "contains" if "kind" in part.fields else "=", part.values[key]
        )

    if not keys:
        raise Lost(f"its logic names no choice of {source.name}")
    if not source.has_rows:
        return chosen(source.part(), keys[0])
    if len(keys) > 1:
        return keys[0] in source.choices and chosen(source.part(keys[0]), keys[1])
    if what == "SelectableAnswer":
        return either(*(chosen(part, keys[0]) for part in source.parts if part.row_key))
    return keys[0] in source.choices and compared(source.part(keys[0]).fields["id"], "notempty")


def _fill(cases: list[tuple[Logic, str]]) -> dict[str, str]:
    """Turn cases into a fill.

    A value is listed once, so its later cases must keep out of the way of those in between.
    """
    conditions: dict[str, Logic] = {}
    for place, (when, value) in enumerate(cases):
        others = either(*(earlier for earlier, other in cases[:place] if other != value))
        conditions[value] = either(conditions[value], both(when, negated(others))) if value in conditions else when
    return {value: logic.text_of(when) or "1 = 1" for value, when in conditions.items() if when is not False}
