"""The order in which a person's units are shown, which has nothing to do with how they were drawn."""

import random
from collections.abc import Iterable

from fieldwise.sampling.interface import Draw
from fieldwise.studies.layout import Layout


def shown(study: Layout, draws: Iterable[Draw]) -> list[Draw]:
    """Core units keep their places, even when the rest are shuffled."""
    authored = sorted(draws)
    if study.definition.order == "authored":
        return authored
    rotating = [each for each in authored if study.rotating[each.unit]]
    random.shuffle(rotating)
    return [rotating.pop() if study.rotating[each.unit] else each for each in authored]
