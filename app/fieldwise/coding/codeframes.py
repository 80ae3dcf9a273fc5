"""Set, change and remove a question's codeframe, and say what a change will cost."""

from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from fieldwise.coding import answers, costs, queueing
from fieldwise.coding.schemas import Changed, Codebook, Merge, NewCode, SetCoding
from fieldwise.db import tables
from fieldwise.errors import Conflict, Invalid, listed, quoted, validated
from fieldwise.questionnaire.codeframes import Code, Codeframe, folded
from fieldwise.records.store import Store, StudyReader
from fieldwise.studies.codings import Coding
from fieldwise.studies.definitions import SUPPLIED
from fieldwise.studies.study import Study


class Change(NamedTuple):
    """How a change is made."""

    actor: str
    dry_run: bool = False
    recodes: bool = True  # The model may be called again for answers that it has coded. Only an admin's change does.


def codebook(question_id: str, coding: Coding) -> Codebook:
    return Codebook(question_id=question_id, model=coding.model, edition=coding.edition, **dict(coding.codeframe))


def put(store: Store, study_id: str, question_id: str, wanted: SetCoding, how: Change) -> Changed:
    return _change(store, study_id, question_id, lambda _: wanted, how)


def merge(store: Store, study_id: str, question_id: str, wanted: Merge, how: Change) -> Changed:
    """Merge codes into one. Every answer that had any of them has it, so nothing is coded or checked again."""

    def merged(coding: Coding | None) -> SetCoding:
        assert coding
        answers.require_codes(coding, [*wanted.codes, wanted.into], "codes")
        gone = set(wanted.codes) - {wanted.into}
        kept = [code for code in coding.codeframe.codes if code.value not in gone]
        renamed = {"label": wanted.label} if wanted.label else {}
        codes = [code.model_copy(update=renamed) if code.value == wanted.into else code for code in kept]
        return SetCoding(codes=codes, merged={wanted.into: sorted(gone)})

    answers.coded_question(store.study(study_id), question_id)
    return _change(store, study_id, question_id, merged, how._replace(recodes=False))


def add(store: Store, study_id: str, question_id: str, code: NewCode, actor: str) -> Changed:
    """Add a code, under a value that no code has had. A checker can do this, so it makes the model recode nothing."""

    def added(coding: Coding | None) -> SetCoding:
        assert coding
        value = coding.highest_value + 1
        return SetCoding(codes=[*coding.codeframe.codes, validated(Code, {"value": value, **dict(code)})])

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
            coding = _revised(before, wanted_of(before), reader.row.tick + 1)
            if before:
                _require_same_filters(reader.study, question_id, before, coding)
            model = coding.called_model if how.recodes else None
            cost = costs.forecast(reader, number, coding, store.settings.model(model)) if model else None
            notes = _notes(reader, number, before, coding)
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


def _revised(before: Coding | None, wanted: SetCoding, tick: int) -> Coding:
    codes = before.codeframe.codes if before and wanted.codes is None else wanted.codes
    if not codes:
        raise Invalid("give at least one, or ask for a draft", "codes")
    stands_for = _stands_for(before, codes, wanted)
    codeframe = validated(Codeframe, {"codes": codes, "nets": wanted.nets or {}})
    coding = (before or Coding(codeframe=codeframe, started=tick)).revised(codeframe, stands_for)
    if before and wanted.nets is None:
        codeframe.nets = _nets(before, coding)
    if "model" in wanted.model_fields_set:
        coding.model = wanted.model
    return coding


def _stands_for(before: Coding | None, codes: list[Code], wanted: SetCoding) -> dict[int, list[int]]:
    """List, for each code that is reworded or takes in others, the present codes whose checks it keeps."""
    labels = {code.value: code.label for code in codes}
    stands_for = {value: [value] for value in wanted.reworded}
    stands_for |= {value: [value, *others] for value, others in wanted.merged.items()}
    for value, sources in stands_for.items():
        field = "merged" if value in wanted.merged else "reworded"
        if before is None or value not in labels:
            raise Invalid(f"{value} must be a code both before and after the change", field)
        answers.require_codes(before, sources, field)
        for kept in labels.keys() & set(sources) - {value}:
            raise Invalid(f"{kept} is merged into {value}, so leave it out of the codes", field)
        for other in before.codeframe.codes:
            if other.value not in sources and folded(other.label) == folded(labels[value]):
                cause = f"{quoted(other.label)} is now the code {other.value}, and would get the checks of {value}"
                raise Invalid(f"{cause}; change values in a step of their own", field)
    taken_in = [other for others in wanted.merged.values() for other in set(others)]
    if len(taken_in) > len(set(taken_in)):
        raise Invalid("a code can be merged into only one other", "merged")
    return stands_for


def _nets(before: Coding, coding: Coding) -> dict[str, list[int]]:
    """Carry the nets over. A net follows a code that is merged or renumbered, and keeps one that has new words."""
    translated = coding.translation(before.edition)
    moved = {earlier for values in translated.values() for earlier in values}
    sources = {value: frozenset([value]) - moved for value in coding.codeframe.values} | translated
    nets = {}
    for name, members in before.codeframe.nets.items():
        kept = [value for value, earlier in sources.items() if not earlier.isdisjoint(members)]
        if not all(sources[value].issubset(members) for value in kept):
            raise Conflict(f"only some of the merged codes are in the net {quoted(name)}; change it first", "nets")
        if kept:
            nets[name] = kept
    return nets


def _require_same_filters(study: Study, question_id: str, before: Coding, coding: Coding) -> None:
    """Refuse a change after which a saved banner's filter would name another code, or none."""
    counterparts = coding.counterparts(before)
    start = f"{question_id}:"
    for name, banner in study.definition.banners.items():
        for value in (text.removeprefix(start).strip() for text in banner.where if text.startswith(start)):
            then = before.codeframe.named(value)
            now = coding.codeframe.named(value)
            is_same = value in coding.codeframe.nets or (now and counterparts.get(now[0]) in then)
            if then and not is_same:
                cause = f"the saved banner {quoted(name)} filters by {quoted(value)}, which would not be the same code"
                raise Conflict(f"{cause}; change or delete that banner first", "codes")


def _notes(reader: StudyReader, number: int, before: Coding | None, coding: Coding) -> list[str]:
    """Say what a change does to the work that has been done."""
    if before is None:
        return []
    notes = []
    known = coding.translation(before.edition)
    new = listed([code.label for code in coding.codeframe.codes if code.value not in known])
    if new and _has_checks(reader, number):
        notes.append(
            f"These codes are new, or have new words: {new}. The answers that were checked will come up again, and "
            "those codes have no intervals until enough have. If a code still means the same, say that it is only "
            "reworded. Putting its old words back restores its checks."
        )
    labels = {code.value: code.label for code in before.codeframe.codes}
    renamed = [
        f"{labels[code.value]} to {code.label}"
        for code in coding.codeframe.codes
        if known.get(code.value) == {code.value} and folded(labels[code.value]) != folded(code.label)
    ]
    if renamed:
        notes.append(f"These codes are renamed, and keep their answers: {listed(renamed)}.")
    if new and coding.model == SUPPLIED:
        notes.append(f"The supplied codes say nothing of these, so supply them again: {new}.")
    kept = coding.meanings(coding.codeframe.values)
    values = set(coding.codeframe.values)
    gone = [code for code in before.codeframe.codes if code.value not in values]
    if removed := listed([code.label for code in gone if kept.isdisjoint(before.meanings([code.value]))]):
        notes.append(f"These codes are removed, and their answers are not moved to any other: {removed}.")
    if nets := listed([name for name in before.codeframe.nets if name not in coding.codeframe.nets]):
        notes.append(f"These nets are removed: {nets}.")
    return notes


def _has_checks(reader: StudyReader, number: int) -> bool:
    c = tables.checks.c
    query = sa.select(c.person).where(c.study == reader.row.pk, c.question == number)
    return reader.connection.scalar(query.where(sa.cast(c.history, sa.Text) != "[]").limit(1)) is not None


def remove(store: Store, study_id: str, question_id: str, actor: str) -> None:
    """Remove a codeframe, with the model's codes and the checks. The answers stay."""
    with store.write(study_id) as tx:
        number = answers.coded_question(tx.study, question_id)
        for table in (tables.model_codes, tables.checks):
            tx.connection.execute(sa.delete(table).where(table.c.study == tx.row.pk, table.c.question == number))
        tx.audit(actor, "remove codeframe", question=question_id)
        tx.revise(codings=tx.study.codings.with_coding(question_id, None))
        queueing.look_again(tx)
