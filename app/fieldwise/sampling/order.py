"""The order in which a person's units are shown, which has nothing to do with how they were drawn."""

import random
from collections.abc import Iterable

from fieldwise.studies.layout import Layout


def shown(study: Layout, units: Iterable[int]) -> list[int]:
    """Core units keep their places, even when the rest are shuffled."""
    authored = sorted(units)
    if study.definition.order == "authored":
        return authored
    rotating = [unit for unit in authored if study.rotating[unit]]
    random.shuffle(rotating)
    return [rotating.pop() if study.rotating[unit] else unit for unit in authored]
