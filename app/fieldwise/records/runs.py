"""A sorted list of numbers as it is stored, with [first, last] in place of each long run.

Someone who is known only from a file is ineligible for nearly every unit, which would otherwise take kilobytes.
"""

from collections.abc import Iterable
from itertools import groupby

SHORTEST = 8


def packed(numbers: list[int]) -> list[int | list[int]]:
    found: list[int | list[int]] = []
    for _, members in groupby(enumerate(numbers), lambda each: each[1] - each[0]):
        run = [number for _, number in members]
        found += run if len(run) < SHORTEST else [[run[0], run[-1]]]
    return found


def unpacked(stored: Iterable[int | list[int]] | None) -> list[int]:
    return [n for each in stored or () for n in (range(each[0], each[1] + 1) if isinstance(each, list) else (each,))]
