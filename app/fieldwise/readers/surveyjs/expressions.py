"""SurveyJS's expressions and piping as ours, in which a question stands for its option's value and not its code."""

import re
from typing import Any

from fieldwise.questionnaire import formatting
from fieldwise.questionnaire.conditions import ORDERING, Combination, Comparison, Reference, equal, parse
from fieldwise.readers import logic, scales
from fieldwise.readers.logic import Logic, Lost, both, compared, either, negated
from fieldwise.readers.questionnaires import Fields, Questionnaire
from fieldwise.values import as_text

_WORD = re.compile(r"""\{[^{}]*\}|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?<![\w.])([^\W\d]\w*)(\s*\()?""")
_OURS = {"and", "or", "not", "contains", "notcontains", "anyof", "allof", "empty", "notempty"}
_SPELLED = {"equal": "=", "notequal": "!=", "less": "<", "greater": ">", "lessorequal": "<=", "greaterorequal": ">="}
_SPELLED |= {"contain": "contains", "notcontain": "notcontains", "negate": "not"}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "=": "=", "!=": "!="}


class Expressions:
    """Every method may raise Lost."""

    def __init__(self, result: Questionnaire, questions: list[Fields], lost: set[str]) -> None:
        """Prepare to read a survey's expressions.

        `lost` are the names of elements and of calculated values that have no question here.
        """
        self._result = result
        self._lost = {name.casefold() for name in lost}
        self._questions = {question["id"].casefold(): question for question in questions}
        for option in (
            option for question in questions for option in question.get("options", ()) if "specify" in option
        ):
            self._questions[option["specify"].casefold()] = {"id": option["specify"]}

    def condition(self, text: Any) -> Logic:
        if str(text or "true").strip().lower() in ("true", "false"):
            return str(text or "true").strip().lower() == "true"
        try:
            return self._converted(parse(_WORD.sub(_respelled, str(text))).root)
        except ValueError:
            raise Lost(f"its condition, {text}, has no match here") from None

    def piped(self, text: str) -> str:
        def renamed(name: str) -> str | None:
            return f"{{{self._named(name.strip())}}}" if re.fullmatch(r"[\w .\[\]-]+", name) else None

        return formatting.piped(text, renamed)

    def _named(self, name: str) -> str:
        """Return our name for a variable.

        Whatever is not a question is a variable that the page would have been given.
        """
        if question := self._questions.get(name.casefold()):
            return str(question["id"])
        stem = re.split(r"[.\[]", name.casefold())[0]
        if stem in self._lost or stem != name.casefold():
            raise Lost(f"it reads {name}, which has no match here")
        if name not in self._result.attributes:
            self._result.attributes.append(name)
            self._result.note(name, "the survey reads it, and it is not a question, so it is an attribute")
        return name

    def _converted(self, node: Comparison | Combination) -> Logic:
        if isinstance(node, Combination):
            parts = [self._converted(part) for part in node.parts]
            return (
                both(*parts)
                if node.operator == "all"
                else either(*parts)
                if node.operator == "any"
                else negated(parts[0])
            )
        left = node.left
        operator = node.operator
        right = node.right
        if not isinstance(left, Reference):
            if not isinstance(right, Reference):
                return logic.is_true(left, operator, right)
            if operator not in _MIRRORED:
                raise ValueError
            left, operator, right = right, _MIRRORED[operator], left
        name = self._named(left.name)
        options = self._questions.get(left.name.casefold(), {}).get("options", [])
        if isinstance(right, Reference):
            other_options = self._questions.get(right.name.casefold(), {}).get("options", [])
            if any("code" in candidate for candidate in (*options, *other_options)) and options != other_options:
                raise ValueError
            if operator in ORDERING and (_may_leave_scale(options) or _may_leave_scale(other_options)):
                return self._option_by_option(left, operator, right)
            return compared(name, operator, Reference(self._named(right.name)))
        if right is None and operator in ("=", "!="):
            return compared(name, "empty" if operator == "=" else "notempty")
        if not options or operator.endswith("empty"):
            return compared(name, operator, right)
        codes = {option["value"]: option.get("code", option["value"]) for option in options}
        if self._questions[left.name.casefold()].get("kind"):
            return _about_list(name, operator, right, codes)
        fitting = [value for value, code in codes.items() if logic.is_true(code, operator, right)]
        if logic.is_true(None, operator, right):
            return negated(_among(name, [value for value in codes if value not in fitting]))
        return _among(name, fitting)

    def _option_by_option(self, left: Reference, operator: str, right: Reference) -> Logic:
        """Write a comparison option by option.

        SurveyJS ranks a don't-know by its code, and our conditions do not, so each case is written out.
        """
        options = self._questions.get(left.name.casefold(), {}).get("options")
        if not options:
            return self._option_by_option(right, _MIRRORED[operator], left)
        name = self._named(left.name)
        cases = [both(compared(name, "empty"), compared(self._named(right.name), "empty"))] if "=" in operator else []
        for option in options:
            rest = self._converted(Comparison(option.get("code", option["value"]), operator, right))
            cases.append(both(compared(name, "=", option["value"]), rest))
        return either(*cases)


def _may_leave_scale(options: list[Fields]) -> bool:
    """Whether some option is marked as missing, or will be when its question is added."""
    return any(option.get("missing") for option in options) or bool(scales.outside(options))


def _respelled(match: re.Match[str]) -> str:
    """Respell one word. A bare word is text, and true and false are the codes of a boolean's options."""
    word = (match[1] or "").lower()
    if not word or word in _OURS:
        return match[0]
    if match[2] and word not in _SPELLED:
        raise ValueError
    return _SPELLED[word] + (match[2] or "") if word in _SPELLED else f"'{match[1]}'"


def _among(name: str, values: list[float]) -> Logic:
    return bool(values) and (compared(name, "anyof", values) if values[1:] else compared(name, "=", values[0]))


def _about_list(name: str, operator: str, right: Any, codes: dict[float, Any]) -> Logic:
    wanted = right if isinstance(right, list) else [right]
    values = [value for constant in wanted for value, code in codes.items() if equal(as_text(code), as_text(constant))]
    if operator not in ("=", "!=", "contains", "notcontains", "anyof", "allof"):
        raise ValueError
    if not values or (len(values) < len(wanted) and operator != "anyof"):
        return operator in ("!=", "notcontains")
    return compared(name, operator, values[0] if len(values) == 1 and operator.endswith("contains") else values)
