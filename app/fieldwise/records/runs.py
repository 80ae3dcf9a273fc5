"""A sorted list of numbers as it is stored, with [first, last] in place of each long run.

Someone who is known only from a file is ineligible for nearly every unit, which would otherwise take kilobytes.
"""

from collections.abc import Iterable
from itertools import groupby

SHORTEST = 8


def packed(numbers: list[int]) -> list[int | list[int]]:
    entries: list[int | list[int]] = []
    for _, members in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in members]
        entries += run if len(run) < SHORTEST else [[run[0], run[-1]]]
    return entries


def unpacked(stored: Iterable[int | list[int]] | None) -> list[int]:
    numbers: list[int] = []
    for entry in stored or ():
        if isinstance(entry, list):
            numbers += range(entry[0], entry[1] + 1)
        else:
            numbers.append(entry)
    return numbers
