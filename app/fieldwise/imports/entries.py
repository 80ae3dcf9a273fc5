"""Store one entry of an import, which is one person's row, and count what became of it for the report."""

from collections import Counter
from collections.abc import Callable

from fieldwise.fielding import (
    answers,
    arrivals,
    concealing,
    corrections,
    elsewhere,
    experiments,
    furthest,
    gates,
    profiles,
    receipts,
)
from fieldwise.imports import blanks, progress, staging
from fieldwise.imports.report_counts import (
    DOUBTFUL,
    DUE,
    ENDING_PASSED_OVER,
    GATES_AWAITED,
    LATE_HISTORY,
    NEED_LINK,
    NO_PLACE,
    NOT_REACHED,
    NOW_TURNED_DOWN,
    RETURNED,
    SET_ASIDE,
    STILL_COMPLETE,
    STILL_UNFINISHED,
    SUPERSEDED,
    TICK_ALLS_DUE,
    WENT_ON,
)
from fieldwise.imports.staging import Entry
from fieldwise.questionnaire.answers import Given
from fieldwise.records import newcomers, runs
from fieldwise.records.rows import PAIRED, REPORTED_AS, TURNED_DOWN, FromFile, Prediction, Record
from fieldwise.records.transaction import StudyTransaction
from fieldwise.sampling import samplers
from fieldwise.studies.definitions import SUPPLIED, Outcome
from fieldwise.studies.study import Study


def _stamp(entry: Entry) -> receipts.Stamp | None:
    """Return an entry's stamp, or None if it is to replace whatever is stored, as one from a JSON body does."""
    is_guarded = "receipt" in entry and not entry.get("overwrite")
    return receipts.Stamp(entry["receipt"], from_file=True) if is_guarded else None


def _profile(record: Record | None, entry: Entry, counts: Counter[str]) -> profiles.Checked:
    sent = profiles.Checked(**entry["profile"])
    if record is None:
        return sent
    counts[LATE_HISTORY] += profiles.has_new_history(record, sent)
    profile = receipts.profile_to_store(record, stamp, sent) if (stamp := _stamp(entry)) else sent
    counts[SUPERSEDED] += profile != sent
    return profile


def _follow(
    tx: StudyTransaction, record: Record, before: corrections.Before, given: dict[int, Given], counts: Counter[str]
) -> bool:
    """Whether the entry corrected anything."""
    effects = corrections.follow(tx, record, before, given, may_return=True)
    if effects:
        counts[SET_ASIDE] += len(effects.set_aside)
        counts[DUE] += len(effects.due)
        counts[TICK_ALLS_DUE] += len(tx.study.tick_alls.intersection(effects.due))
        counts[NOW_TURNED_DOWN] += effects.turned_down is not None
        counts[RETURNED] += effects.returned
    return effects is not None


def _correct_profile(tx: StudyTransaction, record: Record, profile: profiles.Checked, counts: Counter[str]) -> bool:
    """Whether anything changed."""
    before = corrections.Before.of(record)
    updated = profiles.update(tx, record, profile)
    if arrivals.has_arrived(record) and _follow(tx, record, before, {}, counts):
        corrections.go_on(tx, record)
    return updated


def _add_to_pool(tx: StudyTransaction, entry: Entry, counts: Counter[str]) -> str | None:
    record = tx.find(entry["id"])
    profile = _profile(record, entry, counts)
    if record:
        counts["updated" if _correct_profile(tx, record, profile, counts) else "known"] += 1
    else:
        counts["added"] += 1
        profiles.enrol(tx, entry["id"], profile, "upload")
    return None


def _add_predictions(tx: StudyTransaction, entry: Entry, counts: Counter[str]) -> str | None:
    study = tx.study
    record = tx.find(entry["id"])
    if record is None or entry["version"] != study.version:
        return "the study's model was changed during the import"
    for question, value in entry["values"]:
        earlier = record.prediction(question, study.version)
        if earlier and earlier.value != value:
            part = f"predictions.{study.version}.{question}"
            stamp = _stamp(entry)
            if stamp and stamp.is_old(record, part, value, profiles.was_replaced(record, part, value)):
                counts[SUPERSEDED] += 1
                continue
            profiles.remember_replaced(record, part, earlier.value)
        counts["added" if not earlier else "unchanged" if earlier.value == value else "replaced"] += 1
        with tx.changing(record, study.unit_of[question]):
            row = earlier or Prediction(
                study.pk, record.person.person, question, study.version, "done", SUPPLIED, PAIRED
            )
            row.value = value
            row.outcome = SUPPLIED
            record.predictions.setdefault(question, {})[study.version] = row
            tx.save(row)
    return None


def _add_answers(tx: StudyTransaction, entry: Entry, counts: Counter[str]) -> str | None:
    study = tx.study
    known = tx.find(entry["id"])
    sent = staging.given(entry)
    by_invitation = samplers.kind_of(study).by_invitation
    if by_invitation:
        invited = {q: answer for q, answer in sent.items() if known and study.unit_of.get(q) in known.assignments}
        counts["not invited"] += len(sent) - len(invited)
        sent = invited
    if known and progress.is_under_way_here(study, known, entry):
        # Answers to a module that they have not been given would put it out of its turn, and spoil their draw.
        in_units = sent.keys() & study.unit_of.keys()
        ahead = {number for number in in_units if study.unit_of[number] not in known.assignments}
        counts[NOT_REACHED] += len(ahead)
        sent = {number: answer for number, answer in sent.items() if number not in ahead}
    lacked = gates.lacked_so_far(study, known)
    gated = blanks.gated(study, known, entry, sent, lacked)
    unticked = {} if by_invitation else blanks.unticked(study, known, entry, sent, gated)
    cleared = {} if by_invitation else blanks.cleared(known, entry, counts)
    units = progress.units_of(study, sent | unticked | cleared)
    profile = _profile(known, entry, counts)
    is_new = not arrivals.has_arrived(known)
    if not units and (is_new or not (sent or "ended" in entry or "arms" in entry)):
        counts["updated"] += known is not None and _correct_profile(tx, known, profile, counts)
        has_profile = known and (profile.attributes or profile.weight is not None)
        return None if has_profile or (entry["values"] and by_invitation) else "it has no answers"

    before = corrections.Before.of(known) if known and not is_new else None
    counts["updated"] += known is not None and profiles.update(tx, known, profile)
    absent = None
    if (is_new or _stopped_in_opening(study, known)) and (study.is_past_opening(units) or entry.get("finished")):
        # A blank may be a question that did not apply, so someone known only from a file is in no question's pool.
        absent = sorted(set(range(len(study.units))).difference(units, known.assignments if known else ()))
    excluded = known.person.ineligible if known else None
    record = profiles.enrol(tx, entry["id"], profile, "respondent", absent)
    _note_file(tx, record, entry, progress.units_of(study, sent), is_new, excluded)
    given = _not_superseded(tx, record, entry, sent, counts)
    disposition = record.person.disposition
    reading = progress.read(tx, record, progress.RowProgress(entry, sent, given, unticked, is_new, lacked))
    outcome = _store(tx, record, entry, reading, sent, reading.unticked | cleared | given, before, counts)
    _store_probabilities(tx, record, entry)
    if stored := {number: first for number, first in gated.items() if number in reading.unticked}:
        gates.wait(tx, record, stored)
    counts[GATES_AWAITED] += bool(gates.waiting_for(record))
    if not by_invitation or disposition:
        _settle(tx, record, entry, outcome, counts)
    counts["off route"] += sum(n in given for n, answer in record.answers.items() if answer.source == "off_route")
    after = record.person.disposition
    is_passed_over = reading.is_cut_short and not outcome and progress.stated(entry) not in (None, "broke_off", after)
    counts[ENDING_PASSED_OVER] += is_passed_over and after not in TURNED_DOWN
    is_left_unfinished = disposition == after == "broke_off" and progress.stated(entry) is None
    counts[STILL_UNFINISHED] += is_left_unfinished and study.is_interview and study.is_past_opening(units)
    counts[WENT_ON] += is_new and after == "screened_out" and "ended" not in entry and _is_past_screening(study, sent)
    counts[DOUBTFUL] += reading.is_doubtful and after == "complete"
    if study.is_interview and (after != disposition or after == "full"):
        counts[NO_PLACE if after == "full" else f"people {REPORTED_AS.get(after, after)}".replace("_", " ")] += 1
    return None


def _is_past_screening(study: Study, sent: dict[int, Given]) -> bool:
    """Whether a row has an answer in a later unit than any that a screener or a quota reads."""
    screening = [study.unit_of.get(number, -1) for number in study.skip_logic.screening_questions]
    return bool(screening) and max(progress.units_of(study, sent), default=-1) > max(screening)


def _stopped_in_opening(study: Study, record: Record | None) -> bool:
    """Whether someone is known only from files, which so far have nothing of theirs beyond the opening."""
    if record is None or record.person.file is None or record.person.offer is not None:
        return False
    return set(record.assignments).issubset(study.opening)


def _note_file(
    tx: StudyTransaction, record: Record, entry: Entry, units: list[int], is_new: bool, excluded: list[int] | None
) -> None:
    """Record which file brought a person.

    Someone stays with the file that brought them. A later one can add questions, or say what blanks meant.

    `units` are those in which the entry has answers.
    """
    person = record.person
    sent = entry.get("file", FromFile(id=""))  # An import staged by 0.2.0 names no file.
    file = person.file
    if is_new:
        file = sent | {"excluded": excluded} if excluded else sent
    elif file:
        file = _after_a_later_file(tx.study, record, file, sent, units)
    if file != person.file:
        person.file = file
        tx.save(person)


def _after_a_later_file(study: Study, record: Record, file: FromFile, sent: FromFile, units: list[int]) -> FromFile:
    file = file.copy()
    if "blanks" in sent:
        file["blanks"] = sent["blanks"]
    if "has" not in sent:
        return file
    brought = set(runs.unpacked(sent["has"]))
    if "has" in file:
        file["has"] = runs.packed(sorted(brought.union(runs.unpacked(file["has"]))))
    # An answer opens its whole unit, whose other questions would then look as if they had been skipped.
    opened = [study.units[unit] for unit in units if unit not in record.assignments and study.rotating[unit]]
    not_given = {number for unit in opened for number in unit.questions}.union(file.pop("not_given", ())) - brought
    if not_given:
        file["not_given"] = sorted(not_given)
    return file


def _store_probabilities(tx: StudyTransaction, record: Record, entry: Entry) -> None:
    """Store a file's probabilities. They count only for what we did not draw, since we know those of our own draws."""
    for unit, probability in entry.get("probabilities", ()):
        assignment = record.assignments.get(unit)
        if assignment and assignment.source == "import" and assignment.probability != probability:
            with tx.changing(record, unit):
                assignment.probability = probability
                tx.save(assignment)


def _store(
    tx: StudyTransaction,
    record: Record,
    entry: Entry,
    reading: progress.Reading,
    sent: dict[int, Given],
    cells: dict[int, Given],
    before: corrections.Before | None,
    counts: Counter[str],
) -> Outcome | None:
    """Store the cells, and follow any corrections among them. This gives the ending that is left to settle."""
    study = tx.study
    outcome = reading.outcome
    disposition = record.person.disposition
    units = progress.units_of(study, sent | cells)
    if before and record.person.offer is None:
        _open_absent(tx, record, set(units))
    if outcome == "complete" and disposition != "complete" and not reading.is_cut_short:
        units = sorted({*units, *(lease.unit for lease in record.unfinished)})
    is_unfinished = reading.is_cut_short or (outcome not in (None, "complete") and record.person.offer is not None)
    left = units
    if tx.arriving and not reading.is_partial:
        left = newcomers.of(tx).close_plain(record, units, cells, dict(entry.get("probabilities", ())))
    elif before:
        left = [unit for unit in units if not _is_repeated(study, record, unit, cells)]
    answers.record_all(tx, record, left, cells, "import", is_partial=reading.is_partial, is_unfinished=is_unfinished)
    if reading.is_partial and not reading.is_cut_short:
        done = [lease.unit for lease in record.unfinished if not any(map(record.awaits, lease.questions(study)))]
        answers.record_all(tx, record, sorted(set(done).intersection(units)), {}, "import")
    if before:
        _follow(tx, record, before, cells, counts)
    if outcome == "complete" and (disposition in TURNED_DOWN or reading.is_cut_short):
        if not furthest.went_through(study, record):
            return None
        if record.person.disposition not in TURNED_DOWN:  # The row also ends what they have been given back.
            answers.record_all(tx, record, sorted(lease.unit for lease in record.unfinished), {}, "import")
    return outcome


def _is_repeated(study: Study, record: Record, unit: int, cells: dict[int, Given]) -> bool:
    """Whether a unit with no logic is closed, and the cells only repeat it, as they do in each later export."""
    assignment = record.assignments.get(unit)
    if not (assignment and assignment.state == "closed" and study.skip_logic.plain[unit]):
        return False
    for number in study.units[unit].questions:
        answer = record.answers.get(number)
        if answer is None or answer.source == "off_route" or answer.skip == "due":
            return False
        if number in cells and cells[number] != answer.given:
            return False
    return record.person.eligible(unit) and assignment.questions(study) == study.units[unit].questions


def _not_superseded(
    tx: StudyTransaction, record: Record, entry: Entry, sent: dict[int, Given], counts: Counter[str]
) -> dict[int, Given]:
    """Return the answers that undo no correction, and store the arms that undo none."""
    given = sent
    arms = entry.get("arms", {})
    if stamp := _stamp(entry):
        given = receipts.answers_to_store(record, stamp, sent)
        arms = receipts.arms_to_store(record, stamp, arms)
        counts[SUPERSEDED] += len(entry.get("arms", {})) - len(arms)
    if tx.study.definition.experiments:
        stored = record.person.arms or {}
        counts["arms revised"] += sum(stored.get(name, sent_arms) != sent_arms for name, sent_arms in arms.items())
        experiments.accept(tx, record, arms, sent)
    _count_answers(record, sent, given, counts)
    return given


def _open_absent(tx: StudyTransaction, record: Record, units: set[int]) -> None:
    """Open the units that an earlier file left blank, and that this one shows the person was given.

    Their conditions are read as each is stored, since this row may bring the answers that decide them.
    """
    for unit in units.difference(record.person.barred or (), record.assignments):
        profiles.set_eligible(tx, record, unit, True)


def _count_answers(record: Record, sent: dict[int, Given], given: dict[int, Given], counts: Counter[str]) -> None:
    counts["recorded"] += len(given.keys() - record.answers.keys())
    for question in sent.keys() & record.answers.keys():
        earlier = record.answers[question]
        if question not in given:
            counts[SUPERSEDED] += 1
        elif earlier.given.value is None:
            counts["recorded"] += 1
        else:
            counts["duplicate" if earlier.given.value == sent[question].value else "revised"] += 1


def _settle(tx: StudyTransaction, record: Record, entry: Entry, outcome: Outcome | None, counts: Counter[str]) -> None:
    """Give a person their row's ending.

    An unfinished row may be from an export that is older than their complete, so it undoes one only if told to.
    """
    person = record.person
    is_contradicted = person.disposition == "complete" and outcome not in (None, "complete")
    overrule = is_contradicted and (outcome != "broke_off" or entry.get("overwrite", False))
    counts[STILL_COMPLETE] += is_contradicted and not overrule
    if "ended" in entry:
        overrule |= elsewhere.is_ours_to_overrule(record)
    elif (
        outcome == "complete" and entry.get("finished") and entry.get("overwrite") and person.disposition != "complete"
    ):
        # They are screened afresh.
        overrule = person.ending is None and person.former != "complete" and person.exclusion is None
    elsewhere.settle(tx, record, outcome, overrule)
    if (person.disposition == "complete" or person.former == "full") and "seconds" in entry:
        tx.progress(record, seconds=entry["seconds"])


def apply_entry(tx: StudyTransaction, kind: str, entry: Entry, counts: Counter[str]) -> str | None:
    """Store one entry. This gives the reason if it leaves the entry out."""
    record = tx.find(entry["id"])
    if record is None and kind == "answers":
        with newcomers.of(tx).arriving(entry["id"]):
            return _add_answers(tx, entry, counts)
    if record is None or record.person.token is None:
        return _APPLY[kind](tx, entry, counts)
    # Whoever started under this id in a browser may not be the person whom the file describes.
    before = corrections.Before.of(record)
    was_shut_out = concealing.is_shut_out(tx.study, record)
    reason = _APPLY[kind](tx, entry, counts)
    concealing.withhold_changes(tx, record, before)
    counts[NEED_LINK] += not was_shut_out and concealing.is_shut_out(tx.study, record)
    return reason


_APPLY: dict[str, Callable[[StudyTransaction, Entry, Counter[str]], str | None]] = {
    "pool": _add_to_pool,
    "predictions": _add_predictions,
    "answers": _add_answers,
}
