"""Say what a change to a codeframe does to the work that has been done."""

from collections.abc import Iterator

import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.errors import listed
from fieldwise.questionnaire.codeframes import Code, folded
from fieldwise.records.store import StudyReader
from fieldwise.studies.codings import Coding
from fieldwise.studies.definitions import SUPPLIED

UNCHECKED = (
    "Some checks were made without these codes, or without a part of them: {}. Those answers will come up again, and "
    "a code has no interval while too few checks know it. If one still means the same, say that it is only reworded, "
    "and keep its value. Putting its old words back restores its checks."
)
PARTED = (
    "These merged codes are parted again, since a part's old words are back: {}. A part that is not listed has no row. "
    "To keep a merged code whole, say that it is only reworded."
)


def notes(reader: StudyReader, number: int, before: Coding, coding: Coding) -> list[str]:
    known = coding.translation(before.edition)
    changed = [code for code in coding.codeframe.codes if len(known.get(code.value, ())) != 1]
    checked_under = [coding.translation(edition) for edition in _editions_checked(reader, number)] if changed else []
    unchecked = [code.label for code in changed if any(code.value not in then for then in checked_under)]
    kept = coding.meanings(coding.codeframe.values)
    # A code whose value has new words is spoken of as changed. Any other that has lost its meaning is removed.
    rewritten = set(coding.codeframe.values) - known.keys()
    gone = [code for code in before.codeframe.codes if code.value not in rewritten]
    had = before.meanings(before.codeframe.values)
    new = [code.label for code in changed if not coding.meanings([code.value]) <= had]
    by_sentence = {
        UNCHECKED: unchecked,
        "The supplied codes say nothing of these, so supply them again: {}.": new if coding.model == SUPPLIED else [],
        "These codes are merged, and an answer with any of them counts once: {}.": list(_merged(before, coding)),
        "These codes are renamed, and keep their answers: {}.": list(_renamed(before, coding)),
        PARTED: [code.label for code in parted(before, coding)],
        "These codes are removed, and their answers are not moved to any other: {}.": [
            code.label for code in gone if kept.isdisjoint(before.meanings([code.value]))
        ],
        "These nets count other codes than they did, so their figures change: {}.": list(_changed_nets(before, coding)),
        "These nets are removed: {}.": [name for name in before.codeframe.nets if name not in coding.codeframe.nets],
    }
    return [sentence.format(listed(names)) for sentence, names in by_sentence.items() if names]


def parted(before: Coding, coding: Coding) -> list[Code]:
    """List the merged codes that are now kept only in parts."""

    def is_parted(code: Code) -> bool:
        meant = before.meanings([code.value])
        return any(0 < len(meant.intersection(meanings)) < len(meant) for meanings in coding.editions[-1].values())

    return list(filter(is_parted, before.codeframe.codes))


def _merged(before: Coding, coding: Coding) -> Iterator[str]:
    known = coding.translation(before.edition)
    for code in coding.codeframe.codes:
        parts = [part.label for part in before.codeframe.codes if part.value in known.get(code.value, ())]
        if len(parts) > 1:
            yield f"{' and '.join(parts)} into {code.label}"


def _renamed(before: Coding, coding: Coding) -> Iterator[str]:
    known = coding.translation(before.edition)
    labels = {code.value: code.label for code in before.codeframe.codes}
    for code in coding.codeframe.codes:
        if known.get(code.value) == frozenset([code.value]) and folded(labels[code.value]) != folded(code.label):
            yield f"{labels[code.value]} to {code.label}"


def _changed_nets(before: Coding, coding: Coding) -> Iterator[str]:
    """Name the nets that gain or lose one of the earlier codes, whether it is moved, merged or removed."""
    sources = coding.sources(before.edition)
    for name, members in coding.codeframe.nets.items():
        counted = {earlier for value in members for earlier in sources[value]}.intersection(before.codeframe.values)
        if name in before.codeframe.nets and counted != set(before.codeframe.nets[name]):
            yield name


def _editions_checked(reader: StudyReader, number: int) -> set[int]:
    """List the editions of the checks that stand."""
    c = tables.checks.c
    query = sa.select(c.history).where(c.study == reader.row.pk, c.question == number)
    histories = reader.connection.scalars(query.where(sa.cast(c.history, sa.Text) != "[]"))
    return {history[-1]["edition"] for history in histories}
