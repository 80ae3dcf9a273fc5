"""How a study's open questions are coded: each one's codeframe, its past editions, and its model.

Codes are stored as values, with the edition of the codeframe that they were chosen from. A value can be reused or
changed, so editions are compared by what their codes mean. Each distinct wording of a code is one *meaning*, and a
merged code has several.
"""

import hashlib
from collections.abc import Collection, Mapping
from typing import Self

from pydantic import BaseModel

from fieldwise.questionnaire.codeframes import Code, Codeframe, folded
from fieldwise.studies.definitions import SUPPLIED
from fieldwise.studies.predictors import PinnedModel

Meanings = list[str]
Edition = dict[int, Meanings]  # It has the meanings of each value.


def _wording(code: Code) -> str:
    words = f"{folded(code.label)}\n{folded(code.description)}"
    return hashlib.blake2b(words.encode(), digest_size=6).hexdigest()


class Coding(BaseModel):
    codeframe: Codeframe
    model: str | None = None  # This is a name from the operator's settings, or `supplied`, or None for people alone.
    editions: list[Edition] = []  # They are numbered from 1.
    wordings: dict[str, Meanings] = {}  # These are all that codes have had, so that one which comes back is known.
    started: int = 0  # The codeframe was made at this tick. One that is deleted and made again has a later one.
    models_used: list[str] = []  # Providers know the models that were called by these names.

    @property
    def edition(self) -> int:
        return len(self.editions)

    @property
    def called_model(self) -> str | None:
        """The model that answers are sent to, if they are sent to any."""
        return None if self.model == SUPPLIED else self.model

    @property
    def highest_value(self) -> int:
        """The highest value that any code has had."""
        return max(map(max, self.editions))

    def meanings(self, values: Collection[float]) -> frozenset[str]:
        """List all that some of the present codes stand for."""
        return frozenset(meaning for value in values for meaning in self.editions[-1][int(value)])

    def sources(self, edition: int) -> dict[int, frozenset[int]]:
        """Say which of an edition's values each present code carries on. One that has new words carries on its own."""
        translated = self.translation(edition)
        moved = {earlier for values in translated.values() for earlier in values}
        return {value: frozenset([value]) - moved for value in self.codeframe.values} | translated

    def counterparts(self, other: "Coding") -> dict[int, int]:
        """Give codes the value of the one in another coding that means the same, or else that has the same label."""
        by_meanings = {other.meanings([value]): value for value in other.codeframe.values}
        by_label = {folded(code.label): code.value for code in other.codeframe.codes}
        found = (
            (code.value, by_meanings.get(self.meanings([code.value]), by_label.get(folded(code.label))))
            for code in self.codeframe.codes
        )
        return {value: counterpart for value, counterpart in found if counterpart is not None}

    def is_renumbered(self, edition: int, value: int) -> bool:
        """Whether a value stood for one of the other present codes in an edition, or its present code had another."""
        then = self.editions[edition - 1]
        now = self.editions[-1]
        if value not in then or not set(then[value]).isdisjoint(now[value]):
            return False
        was_elsewhere = any(not set(now[value]).isdisjoint(meanings) for meanings in then.values())
        return was_elsewhere or not self.meanings(now).isdisjoint(then[value])

    def translation(self, edition: int) -> dict[int, frozenset[int]]:
        """Give each present code that an edition can tell the values that it had then."""
        then = self.editions[edition - 1]
        value_of = {meaning: value for value, meanings in then.items() for meaning in meanings}
        translated = {}
        for value, meanings in self.editions[-1].items():
            same = {value_of[meaning] for meaning in meanings if meaning in value_of}
            if {meaning for earlier in same for meaning in then[earlier]} == set(meanings):
                translated[value] = frozenset(same)
        return translated

    def present_values(self, edition: int, values: Collection[int]) -> list[int]:
        """List the present codes that some values of an edition come under."""
        return [value for value, then in self.translation(edition).items() if not then.isdisjoint(values)]

    def whole_editions(self) -> list[int]:
        """List the editions that can tell every present code."""
        codes = len(self.codeframe.codes)
        return [edition for edition in range(1, self.edition + 1) if len(self.translation(edition)) == codes]

    def revised(self, codeframe: Codeframe, stands_for: Mapping[int, Collection[int]] | None = None) -> Self:
        """Change the codeframe. A code with a new wording has a new meaning, unless `stands_for` has its value.

        `stands_for` lists, for such a code, the present codes whose meanings it takes over.
        """
        stands_for = stands_for or {}
        meant = {
            code.value: self.meanings(stands_for[code.value])
            if code.value in stands_for
            else frozenset(self.wordings.get(_wording(code), [_wording(code)]))
            for code in codeframe.codes
        }
        edition = _apart(meant, fresh=f"{self.edition + 1}:")
        wordings = self.wordings | {_wording(code): edition[code.value] for code in codeframe.codes}
        editions = self.editions if self.editions[-1:] == [edition] else [*self.editions, edition]
        return self.model_copy(update={"codeframe": codeframe, "editions": editions, "wordings": wordings})

    def carried_over(self, keeps_model: bool) -> "Coding":
        """Start the next wave's coding from this one."""
        model = self.model if keeps_model or self.model == SUPPLIED else None
        return Coding(codeframe=self.codeframe, model=model, editions=self.editions[-1:], wordings=self.wordings)


def _apart(meant: dict[int, frozenset[str]], fresh: str) -> Edition:
    """Give each meaning to one code. A code that was merged into another, and has come back, takes its own again.

    A code that is left with none gets a new one, which starts with `fresh`.
    """
    taken = set[str]()
    edition = {}
    for value in sorted(meant, key=lambda value: len(meant[value])):
        edition[value] = sorted(meant[value] - taken) or [f"{fresh}{value}"]
        taken.update(edition[value])
    return edition


class Codings(BaseModel):
    by_question: dict[str, Coding] = {}  # These are by the question's id, which a draft keeps when it is reordered.
    pinned: dict[str, PinnedModel] = {}  # These are by the model's name.

    def with_coding(self, question_id: str, coding: Coding | None) -> "Codings":
        """Replace a question's coding, or remove it."""
        others = {name: other for name, other in self.by_question.items() if name != question_id}
        return self.model_copy(update={"by_question": others | ({question_id: coding} if coding else {})})
