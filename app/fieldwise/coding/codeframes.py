"""Set, change and remove a question's codeframe, and say what a change will cost."""

from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from fieldwise.coding import answers, costs, effects, queueing, revising
from fieldwise.coding.schemas import Changed, Codebook, Merge, NewCode, SetCoding
from fieldwise.db import tables
from fieldwise.errors import Conflict, quoted, validated
from fieldwise.questionnaire.codeframes import Code
from fieldwise.records.store import Store
from fieldwise.studies.codings import Coding


class Change(NamedTuple):
    """How a change is made."""

    actor: str
    dry_run: bool = False
    recodes: bool = True  # The model may be called again for answers that it has coded. Only an admin's change does.


def codebook(question_id: str, coding: Coding) -> Codebook:
    return Codebook(question_id=question_id, model=coding.model, edition=coding.edition, **dict(coding.codeframe))


def put(store: Store, study_id: str, question_id: str, wanted: SetCoding, how: Change) -> Changed:
    return _change(store, study_id, question_id, lambda before: revising.naming_merged(before, wanted), how)


def merge(store: Store, study_id: str, question_id: str, wanted: Merge, how: Change) -> Changed:
    """Merge codes into one. Every answer that had any of them has it, so the model codes nothing again."""

    def merged(coding: Coding | None) -> SetCoding:
        assert coding
        answers.require_codes(coding, [*wanted.codes, wanted.into], "codes")
        gone = sorted(set(wanted.codes) - {wanted.into})
        kept = [code for code in coding.codeframe.codes if code.value not in gone]
        codes = [
            revising.covering(coding, code, gone, wanted.label) if code.value == wanted.into else code for code in kept
        ]
        return SetCoding(codes=codes, merged={wanted.into: gone})

    answers.coded_question(store.study(study_id), question_id)
    return _change(store, study_id, question_id, merged, how._replace(recodes=False))


def add(store: Store, study_id: str, question_id: str, code: NewCode, actor: str) -> Changed:
    """Add a code, under a value that no code has had. A checker can do this, so it makes the model recode nothing."""

    def added(coding: Coding | None) -> SetCoding:
        assert coding
        value = coding.highest_value + 1
        wanted = SetCoding(codes=[*coding.codeframe.codes, validated(Code, {"value": value, **dict(code)})])
        for merged in effects.parted(coding, revising.revised(coding, wanted, coding.started)):
            raise Conflict(f"{quoted(code.label)} has been merged into {quoted(merged.label)}; tick that", "label")
        return wanted

    answers.coded_question(store.study(study_id), question_id)
    return _change(store, study_id, question_id, added, Change(actor, recodes=False))


def _change(
    store: Store, study_id: str, question_id: str, wanted_of: Callable[[Coding | None], SetCoding], how: Change
) -> Changed:
    """Work out a change and its cost without the study's lock, and again if the coding has changed meanwhile."""
    while True:
        with store.files.take(study_id), store.read(study_id) as reader:
            number = answers.open_question(reader.study, question_id)
            before = reader.study.coded.get(number)
            coding = revising.revised(before, wanted_of(before), reader.row.tick + 1)
            if before:
                revising.require_same_filters(reader.study, question_id, before, coding)
            model = coding.called_model if how.recodes else None
            cost = costs.forecast(reader, number, coding, store.settings.model(model)) if model else None
            notes = effects.notes(reader, number, before, coding) if before else []
        reply = Changed(**dict(codebook(question_id, coding)), dry_run=how.dry_run, cost=cost, notes=notes)
        if how.dry_run:
            return reply
        with store.write(study_id) as tx:
            if tx.study.is_of(reader.row.pk, reader.row.secret) and tx.study.coded.get(number) == before:
                if coding != before:
                    tx.audit(how.actor, "codeframe", question=question_id, model=coding.model, edition=coding.edition)
                    tx.revise(codings=tx.study.codings.with_coding(question_id, coding))
                if how.recodes:
                    queueing.follow_model(tx, number)
                return reply


def remove(store: Store, study_id: str, question_id: str, actor: str) -> None:
    """Remove a codeframe, with the model's codes and the checks. The answers stay."""
    with store.write(study_id) as tx:
        number = answers.coded_question(tx.study, question_id)
        revising.require_same_filters(tx.study, question_id, tx.study.coded[number], None)
        for table in (tables.model_codes, tables.checks):
            tx.connection.execute(sa.delete(table).where(table.c.study == tx.row.pk, table.c.question == number))
        tx.audit(actor, "remove codeframe", question=question_id)
        tx.revise(codings=tx.study.codings.with_coding(question_id, None))
        queueing.look_again(tx)
