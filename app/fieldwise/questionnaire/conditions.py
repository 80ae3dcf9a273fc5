"""Conditions: a subset of SurveyJS's expressions. Each is parsed once, and lists the variables that it reads."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import lark
from pydantic import AfterValidator

from fieldwise.errors import quoted
from fieldwise.values import Text, as_number, as_text

LONGEST = 2000  # characters
DEEPEST = 30  # brackets and negations
Lookup = Callable[[str], Any]  # a variable's value: a number, a text, a list, or None

_GRAMMAR = r"""
    ?any: all (("or"i | "||") all)*
    ?all: test (("and"i | "&&") test)*
    ?test: ("not"i | "!") test -> negation
         | "(" any ")"
         | operand OPERATOR operand -> comparison
         | VARIABLE EMPTINESS -> comparison
    ?operand: VARIABLE | NUMBER | TEXT | list
    list: "[" (_constant ("," _constant)*)? "]"
    _constant: NUMBER | TEXT
    OPERATOR.2: /<=|>=|!=|<>|==|=|<|>|(notcontains|contains|anyof|allof)\b/i
    EMPTINESS.2: /(notempty|empty)\b/i
    VARIABLE: /\{[^{}]+\}/
    NUMBER: /-?[0-9]+(\.[0-9]+)?/
    TEXT: /'(\\.|[^'\\])*'|"(\\.|[^"\\])*"/
    %ignore /\s+/
"""
_PARSER = lark.Lark(_GRAMMAR, start="any", parser="lalr")
_SPELLINGS = {"==": "=", "<>": "!="}
ORDERING = ("<", "<=", ">", ">=")


class OffScale(float):
    """The value of a missing option. It equals its own number, and is neither less nor more than anything."""


class Reference(NamedTuple):
    name: str


class Comparison(NamedTuple):
    left: Any  # a Reference or a constant, as is `right`
    operator: str
    right: Any


class Combination(NamedTuple):
    operator: str  # any, all or negation
    parts: "list[Comparison | Combination]"


@dataclass(frozen=True)
class Condition:
    text: str
    root: Comparison | Combination

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return list(_comparisons(self.root))

    @cached_property
    def reads(self) -> list[str]:
        sides = (side for each in self.comparisons for side in (each.left, each.right))
        return list(dict.fromkeys(side.name for side in sides if isinstance(side, Reference)))

    def holds(self, lookup: Lookup) -> bool:
        return _holds(self.root, lookup)


@lru_cache(maxsize=4096)
def parse(text: str) -> Condition:
    """Raises ValueError, which says where it stops making sense."""
    if len(text) > LONGEST:
        raise ValueError(f"a condition has at most {LONGEST:,} characters; use anyof, or a group")
    try:
        return Condition(text, _built(_PARSER.parse(text), 0))
    except lark.UnexpectedInput as error:
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        place = "its end" if ended else f"character {(error.pos_in_stream or 0) + 1}"
        raise ValueError(
            f"{quoted(text)} cannot be read at {place}; write it like {{age}} < 35 and {{region}} = 'North'"
        ) from None


ConditionText = Annotated[Text, AfterValidator(lambda text: parse(text).text)]


def joined(operator: Literal["all", "any"], conditions: Sequence[Condition]) -> Condition:
    if len(conditions) == 1:
        return conditions[0]
    text = (" and " if operator == "all" else " or ").join(f"({each.text})" for each in conditions)
    return Condition(text, Combination(operator, [each.root for each in conditions]))


def written(value: str) -> str:
    """A value as a constant in a condition."""
    return (
        value
        if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", value)
        else "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
    )


def text_of(node: Comparison | Combination) -> str:
    """Write a parsed condition out again."""
    if isinstance(node, Comparison):
        if node.operator in ("empty", "notempty"):
            return f"{_operand_text(node.left)} {node.operator}"
        return f"{_operand_text(node.left)} {node.operator} {_operand_text(node.right)}"
    if node.operator == "negation":
        return f"not ({text_of(node.parts[0])})"
    parts = [text_of(part) if isinstance(part, Comparison) else f"({text_of(part)})" for part in node.parts]
    return (" and " if node.operator == "all" else " or ").join(parts)


def _operand_text(operand: Any) -> str:
    if isinstance(operand, Reference):
        return f"{{{operand.name}}}"
    if isinstance(operand, list):
        return f"[{', '.join(map(_operand_text, operand))}]"
    return written("" if operand is None else str(as_text(operand)))


def _built(tree: Any, depth: int) -> Comparison | Combination:
    if depth > DEEPEST:
        raise ValueError(f"a condition is nested at most {DEEPEST} deep")
    if tree.data != "comparison":
        return Combination(str(tree.data), [_built(child, depth + 1) for child in tree.children])
    left, operator, *right = tree.children
    return Comparison(_operand(left), _SPELLINGS.get(operator, operator.lower()), _operand(right[0]) if right else None)


def _operand(node: Any) -> Any:
    if isinstance(node, lark.Tree):
        return [_operand(child) for child in node.children]
    if node.type == "VARIABLE":
        return Reference(node[1:-1].strip())
    return float(node) if node.type == "NUMBER" else _value(re.sub(r"\\(.)", r"\1", node[1:-1]))


def _comparisons(node: Comparison | Combination) -> Iterator[Comparison]:
    if isinstance(node, Comparison):
        yield node
    else:
        for part in node.parts:
            yield from _comparisons(part)


def _value(value: Any) -> Any:
    """Text that is a number is that number, and nothing at all is None."""
    if isinstance(value, str):
        number = as_number(value.strip())
        return (value.strip() or None) if number is None else number
    return None if value == [] else value


def _holds(node: Comparison | Combination, lookup: Lookup) -> bool:
    if isinstance(node, Combination):
        parts = (_holds(part, lookup) for part in node.parts)
        return all(parts) if node.operator == "all" else any(parts) if node.operator == "any" else not next(parts)
    left, right = (
        _value(lookup(side.name) if isinstance(side, Reference) else side) for side in (node.left, node.right)
    )
    if node.operator in ORDERING and (isinstance(left, OffScale) or isinstance(right, OffScale)):
        return False
    return _OPERATORS[node.operator](left, right)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def equal(left: Any, right: Any) -> bool:
    """Case does not matter, nor does the order of a list."""
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(_contains(right, each) for each in left)
    if isinstance(left, str) and isinstance(right, str):
        return bool(_value(left.casefold()) == _value(right.casefold()))
    return bool(_value(left) == _value(right))


def _less(left: Any, right: Any) -> bool:
    """Nothing is less or more than no answer, and a number is neither less nor more than a word."""
    both_text = isinstance(left, str) and isinstance(right, str)
    return (
        bool(left < right) if both_text or (isinstance(left, int | float) and isinstance(right, int | float)) else False
    )


def _contains(whole: Any, part: Any) -> bool:
    if whole is None or part is None:
        return False
    if isinstance(whole, list):
        return all(any(equal(each, wanted) for each in whole) for wanted in _listed(part))
    return all(str(as_text(each)).casefold() in str(as_text(whole)).casefold() for each in _listed(part))


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": _less,
    ">": lambda left, right: _less(right, left),
    "<=": lambda left, right: equal(left, right) or _less(left, right),
    ">=": lambda left, right: equal(left, right) or _less(right, left),
    "contains": _contains,
    "notcontains": lambda left, right: not _contains(left, right),
    "anyof": lambda left, right: any(_contains(_listed(right), each) for each in _listed(left)),
    "allof": _contains,
    "empty": lambda left, _: left is None,
    "notempty": lambda left, _: left is not None,
}
