"""Read answers from a platform's export or a plain table."""

import re
import secrets
from collections.abc import Collection, Iterable, Sequence
from operator import getitem
from typing import Any

from fieldwise.db.bulk import among
from fieldwise.db.tables import assignments
from fieldwise.errors import Invalid, quoted, validated
from fieldwise.fielding.schemas import is_test
from fieldwise.imports import cells, chances, headers, late_tick_alls, missing_arms, people, platforms, spread, staging
from fieldwise.imports.applying import Import, LeftOut
from fieldwise.imports.arms import ArmColumns
from fieldwise.imports.endings import Endings
from fieldwise.imports.options import AnswerOptions
from fieldwise.imports.staging import Entry
from fieldwise.imports.unticked import TickAlls
from fieldwise.questionnaire.answers import BLANK
from fieldwise.questionnaire.conditions import parse
from fieldwise.records import queries, runs
from fieldwise.records.rows import FromFile
from fieldwise.records.store import StudyReader
from fieldwise.scheduling.priority import giving_way
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.reading import File, Spreadsheet
from fieldwise.studies.study import Study

_NOT_REAL_STATUSES = "survey preview, survey test, spam, survey preview spam, imported spam, offline survey preview"
NOT_REAL = {
    "status": ("1", "2", "8", "9", "12", "17", *_NOT_REAL_STATUSES.split(", ")),
    "distributionchannel": ("preview", "test"),
    "qchl": ("preview", "test"),
}


def read(reader: StudyReader, file: File, options: AnswerOptions) -> Import:
    return from_table(reader, *_with_ids(reader.study, file, options), options)


def from_table(reader: StudyReader, table: Spreadsheet, ids: int, options: AnswerOptions) -> Import:
    study = reader.study
    import_ids = headers.take_qualtrics_rows(study, table, ids)
    maker: cells.Maker = "qualtrics" if import_ids is not None else "other"
    if table.header[:2] == ["respondent_id", "respondent_weight"]:
        maker = "fieldwise"
    joined = platforms.read_limesurvey_parts(study, table) if maker == "other" else set()
    columns = headers.question_columns(study, table, import_ids)
    columns = {number: place for number, place in columns.items() if place != ids}
    joined |= platforms.read_formbricks_others(study, table, columns)
    if not options.id_column:
        _check_id_column(reader, table, ids, set(columns.values()))
    left_out = _leave_out_rows(table, ids, maker == "qualtrics", set(columns.values()))
    table.require_whole_ids(ids)
    profiles = people.ProfileColumns(reader, table, options, is_pool=False)
    _note_missing_fields(study, table, profiles.found)
    as_typed = {number: place for number, place in columns.items() if place not in table.stored}
    width = len(table.header)
    gathered = spread.gather(study, table, import_ids, columns, options, maker)
    # A data file's multi-select says by itself who ticked nothing.
    gathered.with_zeros |= {number for number, place in columns.items() if place in table.stored}
    spread_over = gathered.places
    arms = ArmColumns(study, table, import_ids)
    sources = {number: [place] for number, place in columns.items()} | spread_over
    used = [place for places in spread_over.values() for place in places]
    if not (columns or profiles.used or arms.used):
        example = quoted(study.questions[0].id)
        raise Invalid(f"{table.name}: no column has the id or the text of a question of the study, such as {example}")
    meanings = cells.read(study, table, as_typed, options, maker)
    meanings |= {n: cells.gathered(study.questions[n], table, columns[n]) for n in columns.keys() - as_typed}
    endings = Endings(study, table, import_ids, {*columns.values(), *profiles.used})
    probabilities = chances.Probabilities(study, table)
    tick_alls = TickAlls(study, table, sources, probabilities.places, maker, options, gathered.with_zeros)
    source = FromFile(id=secrets.token_hex(4))
    if blanks := options.blanks or ("not_asked" if probabilities.places else None):
        source["blanks"] = blanks
    known = queries.people_by_id(reader.connection, study, table.first_rows(ids)) if reader.row.people else []
    arrived = {person.id for person in known if person.disposition}
    brought_back = {person.id for person in known if person.was_brought_back}
    drawn = _drawn_units(reader, known) if study.tick_alls else {}
    # In our own wide export, even someone who was asked nothing beyond the opening has finished.
    has_only_those_who_count = maker == "fieldwise" and any(re.match("weight[._]", name) for name in table.header)
    # Equal cells share one value, so that a large file takes little memory and time.
    stored_as = [
        {cell: None if answer == BLANK else (number, *answer) for cell, answer in meanings[number].items()}
        for number in columns
    ]
    entries: dict[str, Entry] = {}
    for row, texts in giving_way(table.rows):
        values = list(filter(None, map(getitem, stored_as, map(texts.__getitem__, columns.values()))))
        where = f"{table.name}, row {row}: "
        person = validated(people.PoolPerson, {"id": texts[ids], **profiles.read(row, texts)}, where)
        entry: Entry = {
            "id": person.id,
            "row": row,
            "values": values,
            "profile": people.checked_profile(study, person, where),
            "file": source,
        }
        endings.add_to(entry, row, texts)
        if has_only_those_who_count and person.id not in arrived and "ended" not in entry:
            entry.setdefault("finished", True)
        tick_alls.add_to(entry, texts, drawn.get(person.id))
        probabilities.add_to(entry, row, texts)
        if person.id in arrived:
            entry["blank"] = sorted(columns.keys() - staging.answered(entry) - set(study.checks))
            entry["clear"] = options.clear_blanks
        if stated_arms := arms.read(row, texts):
            entry["arms"] = stated_arms
        if maker == "qualtrics":  # Each row is one submission, which every later export has again.
            entry["receipt"] = people.receipt([texts[:width]], options)
        earlier = entries.setdefault(person.id, entry)
        if earlier is not entry:
            is_second_try = person.id in brought_back and len(values) > len(earlier["values"])
            kept, other = (entry, earlier) if is_second_try or _worth(entry) > _worth(earlier) else (earlier, entry)
            entries[person.id] = kept
            left_out.append(LeftOut(row=other["row"], reason=f"its id is also on row {kept['row']}, which was kept"))
    source["has"] = runs.packed(_answered_in(entries.values()))
    _compare_blanks(entries.values(), profiles.found)
    plan = Import("answers", list(entries.values()), left_out)
    if not options.unticked:
        plan.remarks += late_tick_alls.leave_out(study, entries, known)
    plan.remarks += tick_alls.check(plan.entries, drawn.keys()) + endings.assumptions(plan.entries)
    new = [entry for entry in plan.entries if entry["id"] not in arrived]
    unstated = [experiment for experiment in study.definition.experiments if experiment.id not in arms.stated]
    plan.remarks += missing_arms.check(study, table, unstated, new, options)
    if "blanks" not in source:
        plan.remarks += chances.check_blanks(reader, table, new)
    before = reader.row.people if any(entry["id"] in arrived for entry in plan.entries) else 0
    probabilities.check(plan.entries, len(plan.entries) + before)
    used += probabilities.places.values()
    return people.from_table(
        plan,
        table,
        [ids, *columns.values(), *profiles.used, *endings.used, *used, *joined, *arms.used],
        options,
    )


def _note_missing_fields(study: Study, table: Spreadsheet, found: set[str]) -> None:
    """Name the fields that a script sets and a condition reads, if the file lacks them."""
    definition = study.definition
    scripted = set(definition.qualtrics_only).intersection(definition.attributes) - found
    if not scripted:
        return
    read = {name for text in definition.conditions().values() for name in parse(text).reads}
    if missing := sorted(scripted & read):
        table.notes.append(
            f"The file has no column for {quoted(', '.join(missing))}, so conditions find that blank for new people. "
            "It may screen them out, or keep their answers from counting."
        )


def _compare_blanks(entries: Collection[Entry], attributes: set[str]) -> None:
    """For each row with a blank tick-all, note what the rest of the file shows about its blanks."""
    with_blanks = [entry for entry in entries if "unticked" in entry]
    answered = set[int]().union(*map(staging.answered, entries)) if with_blanks else set()
    for entry in with_blanks:
        entry["ticked_by_others"] = sorted(answered.intersection(entry["unticked"]))
        entry["blank_attributes"] = sorted(attributes.difference(entry["profile"]["attributes"]))


def _answered_in(entries: Iterable[Entry]) -> list[int]:
    answered: set[int] = set()
    for entry in entries:
        answered.update(staging.answered(entry), entry.get("unticked", ()))
    return sorted(answered)


def _drawn_units(reader: StudyReader, people: Sequence[Any]) -> dict[str, set[int]]:
    """List, by id, the units of the people whom we have fielded. Someone who has not drawn yet might get any unit."""
    by_number = {person.person: person for person in people}
    by_person = dict[str, set[int]]()
    for row in among(reader.connection, assignments.c.person, list(by_number), reader.row.pk):
        person = by_number[row.person]
        if row.source != "import":
            is_undrawn = person.offer and not person.offer["questions"]
            by_person.setdefault(person.id, set()).update(range(len(reader.study.units)) if is_undrawn else [row.unit])
    return by_person


def _worth(entry: Entry) -> tuple[bool, bool]:
    """Rank a row. Of one person's rows, the first is kept, unless it is empty or a break-off and a later one is not."""
    return bool(entry["values"]), entry.get("finished", True)


def _with_ids(study: Study, file: File, options: AnswerOptions) -> tuple[Spreadsheet, int]:
    if options.id_prefix and options.id_column:
        raise Invalid("this is for a file with no ids; leave out either it or id_column", "id_prefix")
    if file.program:
        table, ids = people.with_labels(study, file, options, has_ids=not options.id_prefix)
        return table, number_rows(table, options.id_prefix) if options.id_prefix else ids
    if not options.id_prefix:
        try:
            return people.with_ids(file, options.id_column)
        except reading.NoHeader:
            pass
    expected = (
        f"a column of ids, and columns with the ids or texts of questions, such as {quoted(study.questions[0].id)}"
    )
    table = reading.read(file, headers.names_a_question(study), expected, headers.heading)
    if not options.id_prefix:
        raise Invalid(
            f"{file.name}: it has no id column named {options.id_column or 'respondent_id'}. Name the one that has the "
            "ids with id_column; or, if there is none, set id_prefix (such as wave1-) to number the rows"
        )
    return table, number_rows(table, options.id_prefix)


def number_rows(table: Spreadsheet, prefix: str) -> int:
    """Add a column of ids, and return its place."""
    table.header.append("row number")
    for number, (_, texts) in enumerate(table.rows, 1):
        texts.append(f"{prefix}{number}")
    return len(table.header) - 1


def _check_id_column(reader: StudyReader, table: Spreadsheet, ids: int, answers: set[int]) -> None:
    """Refuse a file whose ids seem to be in another column.

    With the wrong id column, everyone who was fielded live would be counted a second time.
    """

    def known(place: int) -> int:
        values = {texts[place] for _, texts in table.rows[:: len(table.rows) // 200 + 1] if texts[place]}
        count = len(queries.people_by_id(reader.connection, reader.study, values))
        return count if 2 * count >= len(values) or len(min(values, key=len, default="")) > 7 else 0

    if reader.row.people and not known(ids):
        for place, name in enumerate(table.header):
            distinct = len({texts[place] for _, texts in table.rows}) > 0.8 * len(table.rows)
            if place not in answers and distinct and known(place):
                cause = f"the study knows ids in the column {quoted(name)}, and none in {quoted(table.header[ids])}"
                raise Invalid(f"{table.name}: {cause}; name the right one with id_column")


def _leave_out_rows(table: Spreadsheet, ids: int, qualtrics: bool, answers: set[int]) -> list[LeftOut]:
    """Drop previews and the like before any cell is read, so that nonsense typed into one cannot stop the import."""
    markers = [
        (place, NOT_REAL.get(reading.key(name), ())) for place, name in enumerate(table.header) if place not in answers
    ]
    # In a plain table a status of 1 could mean anything.
    markers = [(place, tuple(v for v in values if qualtrics or not v.isdigit())) for place, values in markers if values]
    kept = []
    left_out = []
    for row, texts in table.rows:
        marked = any(texts[place].casefold() in values for place, values in markers)
        if marked or is_test({"respondent_id": texts[ids]}):
            left_out.append(LeftOut(row=row, reason="it is a preview, a test or spam"))
        elif not texts[ids]:
            left_out.append(LeftOut(row=row, reason="it has no id"))
        else:
            kept.append((row, texts))
    table.rows = kept
    return left_out
