"""Store codes that a model made somewhere else."""

from collections.abc import Sequence

from fieldwise.coding import answers
from fieldwise.coding.schemas import Stored, SuppliedCodes
from fieldwise.db import tables
from fieldwise.db.bulk import upsert
from fieldwise.errors import Conflict, Invalid, quoted
from fieldwise.records.code_rows import ModelCodes, digest_of
from fieldwise.records.store import Store
from fieldwise.studies.definitions import SUPPLIED


def supply(store: Store, study_id: str, question_id: str, supplied: Sequence[SuppliedCodes], actor: str) -> Stored:
    """Store all the codes in one commit. Each replaces any that the answer had from a model."""
    with store.imports.take(study_id):
        with store.read(study_id) as reader:
            study = reader.study
            number = answers.coded_question(study, question_id)
            coding = study.coded[number]
            if coding.model != SUPPLIED:
                raise Conflict(f"set the model of {quoted(question_id)} to supplied first", "predictions")
            by_id = dict[str, SuppliedCodes]()
            for place, one in enumerate(supplied):
                answers.require_codes(coding, one.codes, f"predictions.{place}.codes")
                if by_id.setdefault(one.respondent_id, one) is not one:
                    raise Invalid(
                        f"{quoted(one.respondent_id)} appears twice; give all their codes at once", "predictions"
                    )
            written, left_out = answers.by_id(reader, number, by_id)
        answers.require_some(len(written), left_out, "predictions")
        made = [
            ModelCodes(study.pk, answer.person, number, digest_of(study, answer.text), state="done", model=SUPPLIED)
            for answer in written.values()
        ]
        with store.write(study_id) as tx:
            if not answers.is_unchanged(tx, reader) or tx.study.coded[number].model != SUPPLIED:
                raise Conflict("the study changed while the codes were being read, so none was stored; send them again")
            for row, name in zip(made, written, strict=True):
                row.tick = tx.next_tick()
                row.edition = coding.edition
                row.codes = sorted(set(by_id[name].codes))
                row.unsure = by_id[name].unsure
            upsert(tx.connection, tables.model_codes, list(map(vars, made)))
            tx.audit(actor, "supply codes", question=question_id, answers=len(made))
    return Stored(stored=len(made), left_out=left_out)
