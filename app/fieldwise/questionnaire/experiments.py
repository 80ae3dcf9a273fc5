"""An experiment: each person gets one of its arms, or several."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.values import Count, Name, Schema, Text, as_number, require_unique

MAX_ARMS = 300

Arms = Mapping[str, list[str]]  # a person's, by experiment


def arm_key(experiment: str, arm: str) -> str:
    return f"{experiment}\n{arm}"  # no name has a line break


class Arm(Schema):
    id: Name
    sets: dict[Name, Text] = Field(default_factory=dict, max_length=200, description="Variables, for piping and logic.")
    order: list[Name] = Field(default_factory=list, max_length=2000, description="Modules, as this arm meets them.")


class Experiment(Schema):
    id: Name
    arms: list[Arm] = Field(min_length=1, max_length=MAX_ARMS)
    pick: Annotated[Count, Field(ge=1)] = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_unique("arms", "the id", (arm.id for arm in self.arms))
        if self.pick > len(self.arms):
            raise FieldError("pick", f"{quoted(self.id)} has only {len(self.arms)} arms")
        if self.pick > 1:
            require_unique("arms", "with pick above 1, the variable", (name for arm in self.arms for name in arm.sets))
        return self

    @cached_property
    def by_id(self) -> dict[str, Arm]:
        return {arm.id: arm for arm in self.arms}

    @cached_property
    def names(self) -> list[str]:
        """Of its variables."""
        return list(dict.fromkeys([self.id, *(name for arm in self.arms for name in arm.sets)]))

    def value(self, name: str, arms: Arms) -> Any:
        """None for someone whose arms are not known."""
        theirs = arms.get(self.id, [])
        if name == self.id:
            return theirs or None if self.pick > 1 else next(iter(theirs), None)
        return next((self.by_id[arm].sets[name] for arm in theirs if name in self.by_id[arm].sets), None)

    def read(self, raw: Any) -> list[str]:
        """Arms as a platform or a file gives them. Raises ValueError."""
        parts = raw if isinstance(raw, list) else str(raw).split("|") if self.pick > 1 else [raw]
        found = list(dict.fromkeys(self._named(str(part).strip()) for part in parts))
        if len(found) != self.pick:
            raise ValueError(f"{quoted(self.id)} gives each person {self.pick} of its arms; put | between them")
        return found

    def _named(self, text: str) -> str:
        for arm in () if text in self.by_id else self.arms:
            if arm.id.casefold() == text.casefold() or (
                as_number(text) is not None and as_number(arm.id) == as_number(text)
            ):
                return arm.id
        if text not in self.by_id:
            raise ValueError(f"{quoted(text)} is not an arm; send one of {quoted(', '.join(self.by_id))}")
        return text
