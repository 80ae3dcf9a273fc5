"""Store people's checks, and take them back."""

from collections.abc import Sequence

from fieldwise.auth.callers import Caller
from fieldwise.coding import answers
from fieldwise.coding.answers import Written
from fieldwise.coding.schemas import LeftOut, NewCheck, OfAnswer, Stored, ToCheck
from fieldwise.db import tables
from fieldwise.db.bulk import among, upsert
from fieldwise.errors import Conflict, Forbidden, Invalid, quoted
from fieldwise.records.code_rows import Check, Checks, digest_of
from fieldwise.records.store import Store, StudyReader
from fieldwise.records.transaction import StudyTransaction
from fieldwise.studies.codings import Coding
from fieldwise.studies.study import Study

HOLD_SECONDS = 600
CORRECTED = "their answer was corrected after it was handed out; it will come up again"
RENUMBERED = "the codes have been renumbered; send the check again, with the edition of the codeframe that it is from"
TAKEN = "someone else has checked their answer meanwhile"
CHOSEN = (
    "Of these, {count:,} were not handed out by the queue. They are not a random sample, so they stand for no other "
    "answers. Unless every answer is checked, the figures need checks from the queue too."
)


def stored_checks(source: StudyTransaction | StudyReader, number: int, people: Sequence[int]) -> dict[int, Checks]:
    rows = among(source.connection, tables.checks.c.person, people, source.row.pk)
    return {row.person: Checks(*row) for row in rows if row.question == number}


def to_check(study: Study, row: Checks, answer: Written) -> ToCheck:
    """Describe an answer for a checker. It has a person's earlier codes if there are any, and never the model's."""
    described = ToCheck(
        question_id=study.questions[row.question].id, respondent_id=answer.respondent_id, text=answer.text
    )
    if row.history:
        coding = study.coded[row.question]
        last = row.history[-1]
        described.earlier_codes = coding.present_values(last["edition"], last["codes"])
        described.new_codes = sorted(set(coding.codeframe.values) - coding.translation(last["edition"]).keys())
    return described


def hold(tx: StudyTransaction, row: Checks, holder: str | None) -> None:
    """Keep an answer from other checkers for a while."""
    row.held_until = tx.now + HOLD_SECONDS
    row.held_edition = tx.study.coded[row.question].edition
    row.holder = holder
    row.tick = tx.next_tick()


def submit(store: Store, study_id: str, checks: Sequence[NewCheck], caller: Caller) -> Stored:
    """Store checks, of which each replaces any earlier one. Many take several commits, so that the field goes on."""
    _require_valid(store.study(study_id), checks)
    stored = list[Checks]()
    left_out = list[LeftOut]()
    for start in range(0, len(checks), answers.PEOPLE_AT_ONCE):
        by_question = dict[str, dict[str, NewCheck]]()
        for check in checks[start : start + answers.PEOPLE_AT_ONCE]:
            by_question.setdefault(check.question_id, {})[check.respondent_id] = check
        with store.write(study_id) as tx:
            for question_id, by_id in by_question.items():
                stored += _of_question(tx, answers.coded_question(tx.study, question_id), by_id, caller, left_out)
    answers.require_some(len(stored), left_out, "checks")
    chosen = sum(len(row.history) == 1 and not row.history[0]["drawn"] for row in stored)
    return Stored(stored=len(stored), left_out=left_out, notes=[CHOSEN.format(count=chosen)] if chosen else [])


def _require_valid(study: Study, checks: Sequence[NewCheck]) -> None:
    seen = set[tuple[str, str]]()
    for place, check in enumerate(checks):
        field = f"checks.{place}"
        _require_codes(
            study.coded[answers.coded_question(study, check.question_id, f"{field}.question_id")], check, field
        )
        if (check.question_id, check.respondent_id) in seen:
            raise Invalid(f"{quoted(check.respondent_id)} appears twice; give all their codes at once", field)
        seen.add((check.question_id, check.respondent_id))


def _require_codes(coding: Coding, check: NewCheck, field: str) -> None:
    if check.edition is not None and not 1 <= check.edition <= coding.edition:
        raise Invalid(f"the codeframe's editions run from 1 to {coding.edition}", f"{field}.edition")
    answers.require_codes(coding, check.codes, f"{field}.codes", check.edition)


def _of_question(
    tx: StudyTransaction, number: int, by_id: dict[str, NewCheck], caller: Caller, left_out: list[LeftOut]
) -> list[Checks]:
    """Store one question's checks, and return their rows. Those that cannot be stored are added to `left_out`."""
    coding = tx.study.coded[number]
    written, lacking = answers.by_id(answers.reader_of(tx), number, by_id)
    left_out += lacking
    stored = stored_checks(tx, number, [answer.person for answer in written.values()])
    rows = []
    for name, answer in written.items():
        digest = digest_of(tx.study, answer.text)
        row = stored.get(answer.person)
        if row and row.digest != digest and row.held_edition:
            left_out.append(LeftOut(respondent_id=name, reason=CORRECTED))
            continue
        if row is None or row.digest != digest:
            row = Checks(tx.row.pk, answer.person, number, digest)
        if not (row.held_edition or caller.is_admin or row.history):
            raise Forbidden("this key can check only the answers that are handed out")
        if not (row.held_edition or _may_change(row, caller)):
            left_out.append(LeftOut(respondent_id=name, reason=TAKEN))
            continue
        _require_codes(coding, by_id[name], "checks")  # The codeframe may just have changed.
        codes = sorted(set(by_id[name].codes))
        edition = by_id[name].edition or _edition_seen(coding, row, codes)
        if edition is None:
            left_out.append(LeftOut(respondent_id=name, reason=RENUMBERED))
            continue
        _add(tx, row, codes, edition, caller)
        rows.append(row)
    upsert(tx.connection, tables.checks, list(map(vars, rows)))
    return rows


def _may_change(row: Checks, caller: Caller) -> bool:
    return caller.is_admin or row.history[-1]["by"] == caller.id


def _add(tx: StudyTransaction, row: Checks, codes: list[int], edition: int, caller: Caller) -> None:
    last = row.history[-1] if row.history else None
    row.tick = tx.next_tick()
    # A request that is sent twice adds nothing, so one undo takes it back.
    if not (last and (last["codes"], last["edition"]) == (codes, edition)):
        is_drawn = bool(row.held_edition)
        row.history.append(Check(codes=codes, edition=edition, tick=row.tick, drawn=is_drawn, by=caller.id))
        row.holder = row.holder if is_drawn else None
    row.held_until = 0
    row.held_edition = 0


def _edition_seen(coding: Coding, row: Checks, codes: list[int]) -> int | None:
    """Tell which edition a checker chose from, if they have not said. Return None if either of two would fit.

    It is the one under which the answer was handed out, unless they chose a newer code. A request that is sent again
    has the edition that it had the first time.
    """
    is_repeat = row.history and row.history[-1]["codes"] == codes
    edition = row.held_edition or (row.history[-1]["edition"] if is_repeat else coding.edition)
    if not coding.editions[edition - 1].keys() >= set(codes):
        return coding.edition
    return None if any(coding.is_renumbered(edition, value) for value in codes) else edition


def undo(store: Store, study_id: str, wanted: OfAnswer, caller: Caller, holder: str | None = None) -> ToCheck:
    """Take back an answer's last check. If the queue had handed it out, it is held again."""
    with store.write(study_id) as tx:
        number = answers.coded_question(tx.study, wanted.question_id, "question_id")
        answer = answers.of_respondent(answers.reader_of(tx), number, wanted.respondent_id, "respondent_id")
        row = stored_checks(tx, number, [answer.person]).get(answer.person)
        if not (row and row.history and row.digest == digest_of(tx.study, answer.text)):
            raise Conflict("their answer has no check to take back", "respondent_id")
        if not _may_change(row, caller):
            raise Forbidden("this key can take back only its own checks")
        row.tick = tx.next_tick()
        if row.history.pop()["drawn"]:
            hold(tx, row, holder)
        upsert(tx.connection, tables.checks, [vars(row)])
        return to_check(tx.study, row, answer)
