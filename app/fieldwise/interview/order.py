"""The order in which a person is shown things, which has nothing to do with how they were drawn.

It follows from their `seed`, so a page that is loaded again looks the same.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from fieldwise.questionnaire.experiments import Arms
from fieldwise.sampling.interface import Draw
from fieldwise.studies.layout import Layout

T = TypeVar("T")


def shown(
    study: Layout, draws: Iterable[Draw], rng: np.random.Generator, arms: Arms | None = None, seed: str = ""
) -> list[Draw]:
    """Put a person's draws in the order in which they are shown.

    Core units keep their places, even when the rest are shuffled.
    """
    ordered = sorted(draws)
    if study.skip_logic.reorders:
        places = {unit: place for place, unit in enumerate(units(study, arms or {}, seed))}
        ordered.sort(key=lambda draw: places[draw.unit])
    if study.definition.order == "authored":
        return ordered
    rotating = [draw for draw in ordered if study.rotating[draw.unit]]
    rotating = [rotating[place] for place in rng.permutation(len(rotating))]
    return [rotating.pop() if study.rotating[draw.unit] else draw for draw in ordered]


def units(study: Layout, arms: Arms, seed: str) -> list[int]:
    """Order all the units: first as the person's arms order them, and then with the shuffled ones swapped."""
    ordered = list(range(len(study.units)))
    definition = study.definition
    module_of = [definition.leader_of(study.questions[unit.questions[0]]).module for unit in study.units]
    for arm in (
        experiment.by_id[name] for experiment in definition.experiments for name in arms.get(experiment.id, ())
    ):
        named = [unit for module in arm.order for unit in ordered if module_of[unit] == module]
        ordered = _replaced(ordered, named)
    return swapped(ordered, lambda unit: study.units[unit].shuffle_with, module_of.__getitem__, seed)


def opening(study: Layout, arms: Arms, seed: str) -> list[int]:
    if not study.skip_logic.reorders:
        return study.opening
    return [unit for unit in units(study, arms, seed) if unit < len(study.opening)]


def swapped(
    items: Sequence[T], name_of: Callable[[T], str | None], key_of: Callable[[T], object], seed: str, depth: int = 0
) -> list[T]:
    """Items with the same name swap places. Those named a/x stay together, and a/x/b swap again among themselves.

    Items that are named no further stay together if `key_of` is the same for them.
    """
    result = list(items)
    groups = dict[str, dict[object, list[T]]]()
    for item in items:
        if parts := (name_of(item) or "").split("/")[2 * depth :] if name_of(item) else []:
            groups.setdefault(parts[0], {}).setdefault(parts[1] if parts[1:] else (key_of(item),), []).append(item)
    for name, members in groups.items():
        chunks = shuffled(list(members.values()), f"{seed} {depth} {name}")
        moved = [item for chunk in chunks for item in swapped(chunk, name_of, key_of, f"{seed} {name}", depth + 1)]
        result = _replaced(result, moved)
    return result


def shuffled(items: list[T], seed: str) -> list[T]:
    return random.Random(seed).sample(items, len(items))


def _replaced(items: list[T], some: list[T]) -> list[T]:
    """Put `some` of the items in this order, in the places that they had."""
    moving = set(some)
    coming = iter(some)
    return [next(coming) if item in moving else item for item in items]
