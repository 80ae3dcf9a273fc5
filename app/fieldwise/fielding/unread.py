"""Fields of a call that were not read. A webhook adds its own, but so does a programmer who gets a name wrong."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pydantic_core

from fieldwise.fielding.schemas import FLAT, Call
from fieldwise.questionnaire.placeholders import is_unresolved
from fieldwise.questionnaire.question import Scalar
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.study import Study
from fieldwise.values import as_number, as_text

READ = {*Call.model_fields, "Q_CHL", "assignmentId"}
MOST_FIELDS = 2000  # At most this many fields of one call are looked at.
MOST_NAMES = 50  # At most this many names are kept for a study's status.
LONGEST_NAME = 100
_PERSONAL = re.compile(r"[^.]*(@.*|\d{6}.*)")  # This matches an address or a long number that is used as a key.


@dataclass
class Unread:
    names: list[str] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)  # These could be answers. The rest may be personal.
    questions: list[str] = field(default_factory=list)  # These are named after a question.
    attributes: list[str] = field(default_factory=list)  # These are named like an attribute.


class _Vocabulary:
    """What a study's questions and answers might look like in a call."""

    def __init__(self, study: Study) -> None:
        names = {name for question in study.questions for name in (question.id, question.import_id) if name}
        self.names = names | {name.casefold() for name in names}
        options = [option for question in study.questions for option in question.options]
        self._texts = {
            text.casefold() for option in options for text in (*option.written("label"), *option.written("code"))
        }
        ranges = [(question.low, question.high) for question in study.questions if isinstance(question, Scalar)]
        numbers = [*(option.value for option in options), *(end for ends in ranges for end in ends)]
        self._low = min(numbers, default=0)
        self._high = max(numbers, default=0)

    def could_be_answer(self, text: str) -> bool:
        number = as_number(text)
        in_range = number is not None and self._low <= number <= self._high
        return in_range or text.casefold() in self._texts or text in self.names


_vocabulary = lru_cache(maxsize=32)(_Vocabulary)


def find(study: Study, fields: dict[str, Any]) -> Unread:
    unread = Unread()
    declared = study.definition.attributes
    for name, value in _unread(study, fields):
        if len(unread.names) == MOST_FIELDS:
            break
        unread.names.append(name)
        last = re.split(r"[.\[]", name.rstrip("]"))[-1]
        if name.startswith("attributes.") or last in declared:
            unread.attributes.append(name)
            continue
        if {name, last.casefold(), name.partition(".")[2]} & _vocabulary(study).names:
            unread.questions.append(name)
        elif not _vocabulary(study).could_be_answer(value):
            continue
        unread.answers[name] = value
    return unread


def _unread(study: Study, fields: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if name in FLAT:
            known: Collection[str] = study.definition.attributes if name == "attributes" else study.question_numbers
            if name == "variables":
                known = [variable for experiment in study.definition.experiments for variable in experiment.names]
            others = value
            if isinstance(value, dict):
                unfilled = name == "attributes"
                others = {
                    key: sent
                    for key, sent in value.items()
                    if key not in known or (unfilled and isinstance(sent, str) and is_unresolved(sent))
                }
            if others:
                yield from _flattened(name, others)
        elif name not in READ and name.partition(".")[0] not in FLAT:
            yield from _flattened(name, value)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.startswith("{"):  # JSON inside a string
        with suppress(ValueError):
            value = pydantic_core.from_json(value)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}.{key}"[:LONGEST_NAME], item)
    elif value is not None and (text := str(as_text(value))):
        yield name[:LONGEST_NAME].replace("\x00", "\\0"), text


def remember(tx: StudyTransaction, names: list[str], suspect: list[str]) -> None:
    """Keep unread names for status. The suspect ones need attention, and come first if there is no room for all."""
    before = tx.row.unread or {}
    names = [_PERSONAL.sub("*", name) for name in names]
    suspect = [_PERSONAL.sub("*", name) for name in suspect]
    marks = dict.fromkeys(names, False) | before | dict.fromkeys(suspect, True)
    if marks != before:
        tx.row.unread = dict(sorted(marks.items(), key=lambda mark: (not mark[1], mark[0] not in before))[:MOST_NAMES])
