"""Tell a repeat from a new change, so that a repeat cannot undo a later correction.

A change can be told by its key (a file's, or one that the caller sends), by the caller's time, or by its value. One
that is known to be old still fills in what is missing, and replaces nothing.
"""

import zlib
from dataclasses import dataclass, replace

from fieldwise.db.engine import to_json
from fieldwise.fielding import profiles
from fieldwise.fielding.profiles import Checked
from fieldwise.questionnaire.answers import BLANK, Given
from fieldwise.records.rows import Record
from fieldwise.records.transaction import StudyTransaction

KEYS_KEPT = 500  # This many keys are kept for each person.
KEY_LENGTH = 16  # This many characters of each key are kept.
WEIGHT = "weight"


@dataclass(frozen=True)
class Stamp:
    """What identifies a change."""

    key: str  # This is a hash of the change and of whatever identifies it.
    at: float | None = None
    from_file: bool = False  # A file's cell is old if its value has been corrected, whatever file it is in.
    from_webhook: bool = False  # Each event repeats the whole response, so a value is old if the last had it.

    def is_repeat(self, record: Record) -> bool:
        return self.key[:KEY_LENGTH] in (record.person.receipts or {}).get("keys", ())

    def is_old(self, record: Record, part: str, value: object, was_replaced: bool) -> bool:
        receipts = record.person.receipts or {}
        latest = receipts.get("times", {}).get(part)
        if self.is_repeat(record) or (self.at is not None and latest is not None and self.at < latest):
            return True
        if self.from_webhook:
            return bool(receipts.get("webhook", {}).get(part) == _fingerprint(value))
        return self.from_file and was_replaced


def _fingerprint(value: object) -> int:
    return zlib.crc32(to_json(value).encode())


def _attribute(name: str) -> str:
    return f"attributes.{name}"


def answers_to_store(record: Record, stamp: Stamp, given: dict[int, Given]) -> dict[int, Given]:
    """Leave out the answers that are old, and would undo a correction."""

    def would_undo(question: int, answer: Given) -> bool:
        stored = record.answers.get(question)
        if answer == BLANK or stored is None or stored.given.value == answer.value:
            return False
        was_replaced = answer.value in record.replaced_values(question)
        is_gap = stored.given.value is None and not was_replaced
        return not is_gap and stamp.is_old(record, str(question), answer.value, was_replaced)

    if not record.answers:
        return given
    return {question: answer for question, answer in given.items() if not would_undo(question, answer)}


def profile_to_store(record: Record, stamp: Stamp, profile: Checked) -> Checked:
    person = record.person
    attributes = dict(profile.attributes)
    weight = profile.weight
    for name in attributes.keys() & person.latest_attributes.keys():
        value = attributes[name]
        was_replaced = value == person.attributes.get(name) or profiles.was_replaced(record, _attribute(name), value)
        if stamp.is_old(record, _attribute(name), value, was_replaced):
            attributes[name] = person.latest_attributes[name]
    if None not in (weight, person.weight):
        is_old = stamp.is_old(record, WEIGHT, weight, profiles.was_replaced(record, WEIGHT, weight))
        weight = person.weight if is_old else weight
    return replace(profile, attributes=attributes, weight=weight)


def arms_to_store(record: Record, stamp: Stamp, arms: dict[str, list[str]]) -> dict[str, list[str]]:
    def would_undo(name: str) -> bool:
        part = f"variables.{name}"
        stored = (record.person.arms or {}).get(name, arms[name])
        was_replaced = profiles.was_replaced(record, part, arms[name])
        return stored != arms[name] and stamp.is_old(record, part, arms[name], was_replaced)

    return {name: sent for name, sent in arms.items() if not would_undo(name)}


def keep(tx: StudyTransaction, record: Record, stamp: Stamp, given: dict[int, Given], profile: Checked) -> None:
    if stamp.is_repeat(record):
        return
    values = {str(question): answer.value for question, answer in given.items() if answer != BLANK}
    values |= {_attribute(name): value for name, value in profile.attributes.items()}
    values |= {} if profile.weight is None else {WEIGHT: profile.weight}
    receipts = dict(record.person.receipts or {})
    receipts["keys"] = [*receipts.get("keys", ()), stamp.key[:KEY_LENGTH]][-KEYS_KEPT:]
    if stamp.at is not None:
        times = receipts.get("times", {})
        values = {part: value for part, value in values.items() if stamp.at >= times.get(part, stamp.at)}
        receipts["times"] = times | dict.fromkeys(values, stamp.at)
    if stamp.from_webhook:
        receipts["webhook"] = receipts.get("webhook", {}) | {
            part: _fingerprint(value) for part, value in values.items()
        }
    record.person.receipts = receipts
    tx.save(record.person)
