"""Read a data file for a study that is to be made from it."""

from functools import partial

from pydantic import Field

from fieldwise.imports import headers, responses, variables
from fieldwise.imports.applying import Import
from fieldwise.imports.options import AnswerImport, Unticked
from fieldwise.readers.data_files import Guess
from fieldwise.readers.data_files.corrections import Corrections
from fieldwise.readers.questionnaires import as_name, free_name
from fieldwise.records.store import StudyReader
from fieldwise.spreadsheets import data_files, labelled
from fieldwise.spreadsheets.data_files import DataFile
from fieldwise.spreadsheets.reading import File
from fieldwise.spreadsheets.uploads import Encoding

LONGEST_ID = 40  # A longer heading is a question's text, and the question is numbered.


class Reading(Corrections):
    """How a data file is to be read."""

    encoding: Encoding = None
    unticked: Unticked = Field("not_shown", description="What it means if a multi-select has no value at all.")


def read(file: File) -> DataFile:
    """Read an SPSS file, a Stata file or a table. A platform's second row of headings becomes the labels."""
    if file.program:
        return labelled.read(file)
    table = data_files.read_table(file, headers.heading)
    headers.take_import_ids(table)
    if (table.rows and table.rows[0][1][0] == "Start Date") or data_files.has_row_of_labels(table):
        row, table.texts = table.rows.pop(0)
        table.notes.append(f"Row {row} is taken for the columns' labels, and not for a person.")
    return data_files.from_table(table, lambda heading, taken: _name(heading, set(taken)))


def _name(heading: str, taken: set[str]) -> str:
    is_text = len(heading) > LONGEST_ID and " " in heading
    return free_name(f"q{len(taken) + 1}" if is_text else as_name(heading), taken)


def answers(reader: StudyReader, guess: Guess, unticked: Unticked) -> Import:
    """Read the answers as they were guessed to be. What is missing is settled by now, so the import guesses nothing."""
    ids = guess.only("id")
    table = variables.table_for(reader.study, guess.data, ids, guess.only("weight"), left_out=guess.named("ignore"))
    options = partial(AnswerImport, minus_99="number", keep_na=True, unticked=unticked)
    prefix = f"{reader.study.id}-"
    if ids:
        place = table.header.index(ids)
        for _, cells in table.rows if guess.has_serial_ids else ():
            cells[place] = prefix + cells[place]
        return responses.from_table(reader, table, place, options(id_column=ids))
    return responses.from_table(reader, table, responses.number_rows(table, prefix), options(id_prefix=prefix))
