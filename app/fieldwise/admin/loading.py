"""Make a study from a data file that was fielded elsewhere, with its answers."""

from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from fieldwise.admin import service
from fieldwise.errors import Invalid, validated
from fieldwise.imports import applying, loading
from fieldwise.imports.options import AnswerImport
from fieldwise.readers import data_files
from fieldwise.readers.data_files import ColumnGuess, Guess
from fieldwise.records import removal
from fieldwise.records.store import Store
from fieldwise.spreadsheets.reading import File
from fieldwise.studies.commands import ChangeSettings
from fieldwise.studies.definitions import STUDY_ID, Definition
from fieldwise.studies.layout import Layout
from fieldwise.values import Text


class Load(loading.Reading):
    id: str = Field(pattern=STUDY_ID)
    title: Text = ""
    follows: str | None = Field(None, pattern=STUDY_ID, description="The wave before.")
    dry_run: bool = Field(False, description="Say what was guessed, and store nothing.")


class Loaded(BaseModel):
    id: str
    dry_run: bool
    rows: int
    questions: int
    columns: list[ColumnGuess]
    skipped: list[dict[str, str]]
    notes: list[dict[str, str]]
    encoding: str | None
    report: applying.Report | None = Field(description="The import's, unless this was a dry run.")


def load(store: Store, file: File, request: Load, actor: str) -> Loaded:
    """Make the study, import the answers and close it. If any of that fails, no study is left."""
    before = service.wave_before(store, request.follows) if request.follows else None
    with store.files.take(""):
        guess = data_files.guess(loading.read(file), request, before)
    guess.questionnaire.note_order()
    definition = _definition(guess, request)
    report = None
    if not request.dry_run:
        service.create(store, definition, actor, draft=True)
        try:
            report = _fill(store, request, guess, actor)
        except Exception:
            removal.delete(store, request.id)
            raise
    return Loaded(
        id=request.id,
        dry_run=request.dry_run,
        rows=len(guess.data.rows),
        questions=len(definition.questions),
        columns=list(guess.columns.values()),
        skipped=guess.questionnaire.skipped,
        notes=guess.questionnaire.notes,
        encoding=guess.data.encoding,
        report=report,
    )


def _definition(guess: Guess, request: Load) -> Definition:
    """Define a study that asks everyone everything, as the file's own did. Its next wave can be made shorter."""
    fields: dict[str, Any] = guess.questionnaire.definition | request.model_dump(include={"id", "title", "follows"})
    fields["completes"] = len(guess.data.rows)
    units = Layout(validated(Definition, fields)).units
    return validated(Definition, fields | {"per_respondent": len(units)})


def _fill(store: Store, request: Load, guess: Guess, actor: str) -> applying.Report:
    read = partial(loading.answers, guess=guess, unticked=request.unticked)
    report = applying.run(store, request.id, read, AnswerImport(), actor)
    with store.read(request.id) as reader:
        completes = reader.tallies.interviews.count("complete")
    if not completes:
        cause = "to count every row, give the column that says who finished the role ignore"
        raise Invalid(f"{guess.data.name}: none of its rows is a finished interview; {cause}")
    # Otherwise a row that was left out would make the field seem to have stopped early.
    service.run(store, request.id, validated(ChangeSettings, {"completes": completes}), actor)
    service.set_state(store, request.id, "closed", actor)
    return report
