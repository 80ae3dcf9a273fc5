"""Build conditions from another platform's logic, and keep them as short as they can plainly be."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from fieldwise.questionnaire.conditions import Comparison, Condition, Reference, written
from fieldwise.values import as_text


class Lost(Exception):
    """Why a question, a condition or a piped text cannot be carried over."""


@dataclass(frozen=True)
class InArms:
    experiment: str
    arms: frozenset[str]
    every: tuple[str, ...]
    pick: int = 1


@dataclass(frozen=True)
class Joined:
    word: str  # and, or
    parts: "tuple[Logic, ...]"


@dataclass(frozen=True)
class Not:
    part: "Logic"


Logic = bool | str | InArms | Joined | Not  # a text is one comparison


def compared(name: str, operator: str, constant: Any = None) -> str:
    return f"{{{name}}} {operator} {_constant(constant)}".strip()


def _constant(value: Any) -> str:
    if isinstance(value, Reference):
        return f"{{{value.name}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_constant, value))}]"
    return "" if value is None else written(str(as_text(value)))


def is_true(value: Any, operator: str, constant: Any) -> bool:
    """For a value that is known already."""
    return Condition("", Comparison(Reference(""), operator, constant)).holds(lambda _: value)


def parts_of(logic: Logic, word: str = "and") -> tuple[Logic, ...]:
    if isinstance(logic, Joined) and logic.word == word:
        return logic.parts
    return () if logic is (word == "and") else (logic,)


def negated(logic: Logic) -> Logic:
    if isinstance(logic, InArms) and logic.pick == 1:
        return _in_arms(replace(logic, arms=frozenset(logic.every) - logic.arms))
    return (not logic) if isinstance(logic, bool) else logic.part if isinstance(logic, Not) else Not(logic)


def _in_arms(logic: InArms) -> Logic:
    return len(logic.arms) > len(logic.every) - logic.pick or (logic if logic.arms else False)


def both(*logics: Logic) -> Logic:
    return _joined("and", logics)


def either(*logics: Logic) -> Logic:
    """What all of them require is taken outside."""
    found = [part for logic in logics for part in parts_of(logic, "or")]
    common = (
        [each for each in parts_of(found[0]) if all(each in parts_of(other) for other in found)] if found[1:] else []
    )
    if common:
        return both(*common, either(*(given(each, both(*common)) for each in found)))
    return _joined("or", found)


def _joined(word: str, logics: Iterable[Logic]) -> Logic:
    decisive = word == "or"
    kept = dict[object, Logic]()
    for part in (part for logic in logics for part in parts_of(logic, word)):
        key: object = part
        if isinstance(part, InArms) and (decisive or part.pick == 1):
            key = (part.experiment,)
            earlier = kept.get((part.experiment,), part)
            assert isinstance(earlier, InArms)
            part = _in_arms(replace(part, arms=earlier.arms | part.arms if decisive else earlier.arms & part.arms))
        if part is decisive or negated(part) in kept:
            return decisive
        if not isinstance(part, bool):
            kept[key] = part
    return Joined(word, tuple(kept.values())) if len(kept) > 1 else next(iter(kept.values()), not decisive)


def given(logic: Logic, known: Logic) -> Logic:
    """Without what is sure once `known` holds."""
    if both(logic, known) is False:
        return False
    return both(*(part for part in parts_of(logic) if both(negated(part), known) is not False))


def text_of(logic: Logic) -> str | None:
    """None if it always holds. It must be able to."""
    if isinstance(logic, bool):
        assert logic
        return None
    if isinstance(logic, InArms):
        arms = [arm for arm in logic.every if arm in logic.arms]
        one = "=" if logic.pick == 1 else "contains"
        return compared(logic.experiment, "anyof", arms) if arms[1:] else compared(logic.experiment, one, arms[0])
    if isinstance(logic, Not):
        return f"not ({text_of(logic.part)})"
    if isinstance(logic, Joined):
        texts = (f"({text_of(part)})" if isinstance(part, Joined) else str(text_of(part)) for part in logic.parts)
        return f" {logic.word} ".join(texts)
    return logic
