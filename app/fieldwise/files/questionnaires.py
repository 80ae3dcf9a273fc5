"""What the questionnaire readers share: collecting questions, and saying what was skipped or assumed."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from fieldwise.errors import Invalid, TooLarge, validated
from fieldwise.studies.questions import Question
from fieldwise.studies.schemas import MAX_QUESTIONS

_NO_ANSWER = re.compile(
    r"(i )?(do ?n[o']?t know|not sure|unsure|can ?n?[o']?t (say|choose|remember|recall)|no (opinion|answer|basis.*)"
    r"|(would )?(prefer|rather) not (to )?\w+|not applicable|does ?n[o']?t apply|n ?a|dk|refused?|decline to \w+)"
)

Fields = dict[str, Any]


@dataclass
class Questionnaire:
    questions: list[Fields] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    notes: list[dict[str, str]] = field(default_factory=list)

    def skip(self, name: str, reason: str) -> None:
        self.skipped.append({"id": name, "reason": reason})

    def note(self, name: str, text: str) -> None:
        self.notes.append({"id": name, "note": text})

    def remarks(self) -> list[str]:
        skipped = [f"Skipped {each['id']}: {each['reason']}" for each in self.skipped]
        return skipped + [f"Note on {each['id']}: {each['note']}" for each in self.notes]

    def add(self, question: Fields, where: str | None = None) -> None:
        """A question that cannot be used is skipped or, if `where` names a row that the user can mend, refused."""
        if len(self.questions) == MAX_QUESTIONS:
            raise TooLarge(f"file: a study has at most {MAX_QUESTIONS:,} questions; split the questionnaire")
        assumed = _mark_missing(question.get("options", []))
        try:
            checked = validated(
                Question, {name: value for name, value in question.items() if value is not None}, where or ""
            )
        except Invalid as error:
            if where:
                raise
            return self.skip(str(question["id"]), error.detail.removeprefix("body: "))
        self.questions.append(checked.model_dump(mode="json", exclude_defaults=True))
        if assumed:
            self.note(checked.id, f"marked as missing, so left out of the mean: {'; '.join(assumed)}")
        return None


def _says_no_answer(label: str) -> bool:
    text = label.casefold().replace("’", "'").replace("n/a", "na")
    parts = [part.strip(" .") for part in re.split(r"[/,()]| or ", text)]
    return any(parts) and all(_NO_ANSWER.fullmatch(part) for part in parts if part)


def _mark_missing(options: list[Fields]) -> list[str]:
    """Mark don't-know options, which would otherwise count as the far end of the scale. Gives their labels."""
    if any("missing" in option for option in options):
        return []
    doubtful = [option for option in options if _says_no_answer(option["label"])]
    others = [option for option in options if option not in doubtful]
    # Negative recodes mean "no answer" after a rising scale, as in 1, 2, 3, -1. In -2 to 2 they are the scale.
    scale = list(takewhile(lambda option: option["value"] >= 0, others))
    trailing, values = others[len(scale) :], [option["value"] for option in scale]
    if len(scale) > 1 and all(option["value"] < 0 for option in trailing):
        doubtful += [option for option in trailing if values == sorted(values) or option["value"] <= -9]
    rest = [option["value"] for option in options if option not in doubtful]
    # A "not sure" whose value lies among the others is the scale's midpoint.
    marked = [option for option in doubtful if len(rest) >= 2 and not min(rest) < option["value"] < max(rest)]
    for option in marked:
        option["missing"] = True
    return [option["label"] for option in marked]
