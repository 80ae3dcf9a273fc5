"""Tell a repeat from a new change, so that a repeat cannot undo a later correction.

A change can be told by its key (a file's, or one that the caller sends) or by the caller's time. One that is known
to be old still fills in what is missing, and replaces nothing.
"""

from dataclasses import dataclass, replace

from fieldwise.fielding.profiles import Checked
from fieldwise.questionnaire.answers import BLANK, Given
from fieldwise.records.rows import Record
from fieldwise.records.transaction import StudyTransaction

KEYS_KEPT = 500  # for each person
KEY_LENGTH = 16  # characters of its hash
WEIGHT = "weight"


@dataclass(frozen=True)
class Stamp:
    key: str  # a hash of the change and whatever identifies it
    at: float | None = None

    def is_repeat(self, record: Record) -> bool:
        return self.key[:KEY_LENGTH] in (record.person.receipts or {}).get("keys", ())

    def is_old(self, record: Record, part: str) -> bool:
        latest = (record.person.receipts or {}).get("times", {}).get(part)
        return self.is_repeat(record) or (self.at is not None and latest is not None and self.at < latest)


def _attribute(name: str) -> str:
    return f"attributes.{name}"


def answers_to_store(record: Record, stamp: Stamp, given: dict[int, Given]) -> dict[int, Given]:
    kept = {
        question: stored.given
        for question, answer in given.items()
        if answer != BLANK
        and (stored := record.answers.get(question))
        and stored.given.value is not None
        and stamp.is_old(record, str(question))
    }
    return given | kept


def profile_to_store(record: Record, stamp: Stamp, profile: Checked) -> Checked:
    stored, weight = record.person.latest_attributes, record.person.weight
    kept = {
        name: stored[name] for name in profile.attributes if name in stored and stamp.is_old(record, _attribute(name))
    }
    keeps_weight = profile.weight is not None and weight is not None and stamp.is_old(record, WEIGHT)
    return replace(profile, attributes=profile.attributes | kept, weight=weight if keeps_weight else profile.weight)


def keep(tx: StudyTransaction, record: Record, stamp: Stamp, given: dict[int, Given], profile: Checked) -> None:
    if stamp.is_repeat(record):
        return
    receipts = dict(record.person.receipts or {})
    receipts["keys"] = [*receipts.get("keys", ()), stamp.key[:KEY_LENGTH]][-KEYS_KEPT:]
    if stamp.at is not None:
        parts = [str(question) for question, answer in given.items() if answer != BLANK]
        parts += map(_attribute, profile.attributes)
        parts += [] if profile.weight is None else [WEIGHT]
        times = receipts.get("times", {})
        receipts["times"] = times | {part: max(stamp.at, times.get(part, stamp.at)) for part in parts}
    record.person.receipts = receipts
    tx.save(record.person)
