"""Apply a file: a codeframe, a model's codes, or people's."""

from fieldwise.auth.callers import Caller
from fieldwise.coding import answers, checks, codeframes, files, supplying
from fieldwise.coding.codeframes import Change
from fieldwise.coding.schemas import Changed, NewCheck, SetCoding, Stored
from fieldwise.errors import validated
from fieldwise.records.store import Store
from fieldwise.spreadsheets.reading import File


def codeframe(
    store: Store, study_id: str, question_id: str, file: File, model: dict[str, object], how: Change
) -> Changed:
    """Set a codeframe from a file. `model` has that field of `SetCoding`, if the model is to change too."""
    study = store.study(study_id)
    read = files.codeframe(file, question_id, study.coded.get(answers.open_question(study, question_id)))
    wanted = validated(SetCoding, {"codes": read.codes, "nets": read.nets} | model)
    changed = codeframes.put(store, study_id, question_id, wanted, how)
    changed.ignored_columns = read.ignored_columns
    changed.notes += read.notes
    return changed


def codes(store: Store, study_id: str, question_id: str, file: File, by_model: bool, caller: Caller) -> Stored:
    """Store a model's codes from a file, or else people's, which count as checks."""
    study = store.study(study_id)
    coding = study.coded[answers.coded_question(study, question_id)]
    with store.files.take(study_id):
        read = files.codes(file, question_id, coding, by_model)
    if by_model:
        stored = supplying.supply(store, study_id, question_id, read.rows, caller.id)
    else:
        made = [
            NewCheck(question_id=question_id, respondent_id=row.respondent_id, codes=row.codes, edition=coding.edition)
            for row in read.rows
        ]
        stored = checks.submit(store, study_id, made, caller)
    stored.ignored_columns = read.ignored_columns
    stored.notes += read.notes
    return stored
