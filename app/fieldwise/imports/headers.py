"""The header rows that survey platforms write, and which question each column holds."""

import re
import unicodedata

from fieldwise.questionnaire.answers import without_html
from fieldwise.questionnaire.question import Question
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.reading import Spreadsheet, TableRow
from fieldwise.studies.study import Study

ImportIds = list[str | None]

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:\s*["']([^"']*)["'](.*)""", re.DOTALL)
_CHOICE_ID = re.compile(r"""choiceId["']\s*:\s*["']?([^"',}]*)""")
_NUMBERED = re.compile(r"(\S+?)\. (.*)", re.DOTALL)  # LimeSurvey's "code. text", and Formbricks' "1. text"
_QUALTRICS_COLUMNS = ("startdate", "enddate", "recordeddate", "finished", "progress", "duration(inseconds)")
_WHOLE_QUESTION = ("response", "openendedresponse")  # These stand in SurveyMonkey's second row.


def heading(top: list[TableRow], place: int) -> tuple[list[str], int]:
    """Give each column one name, even where a platform takes two rows for it, and say where the data start."""
    header = top[place][1]
    above = top[place - 1][1] if place else [""]
    below = top[place + 1][1] if place + 1 < len(top) else ["none"]
    if above[0] == "V1":  # In a legacy Qualtrics export, V1 to V10 are named in the row of question texts.
        texts = header + [""] * len(above)
        return [
            texts[n] if re.fullmatch(r"V([1-9]|10)", name) and n < 10 else name for n, name in enumerate(above)
        ], place + 1
    if reading.has_column("Collector ID")(header) and not below[0]:
        return _survey_monkey(header, below), place + 2
    return header, place + 1


def _survey_monkey(questions: list[str], parts: list[str]) -> list[str]:
    """Name SurveyMonkey's columns. A matrix's text stands over its first column only, with each row's text below."""
    names = []
    question = ""
    for place in range(max(len(questions), len(parts))):
        text, part = (row[place] if place < len(row) else "" for row in (questions, parts))
        question = text or question
        names.append(f"{question} {part}" if part and reading.key(part) not in _WHOLE_QUESTION else text)
    return names


def take_qualtrics_rows(study: Study, table: Spreadsheet, ids: int) -> ImportIds | None:
    """Remove an export's extra header rows, and give each column's ImportId. None if it is a plain table."""
    if (import_ids := take_import_ids(table)) is not None:
        return import_ids
    if table.rows and _is_row_of_texts(study, table, ids):
        _, table.texts = table.rows.pop(0)  # This is a row of question texts, with no ImportIds below it.
        return [None] * len(table.header)
    is_export = reading.has_column("StartDate", "DistributionChannel", "ResponseSet")(table.header)
    return [None] * len(table.header) if is_export and table.column("Collector ID") is None else None


def take_import_ids(table: Spreadsheet) -> ImportIds | None:
    """Remove the row of ImportIds and any row of texts above it, if the table has one."""
    for place, (_, cells) in enumerate(table.rows[:2]):
        matches = [_IMPORT_ID.match(cell) for cell in cells]
        if any(matches):
            table.texts = table.rows[0][1] if place else table.texts
            del table.rows[: place + 1]
            # A choiceId marks one choice of a multi-select, or a display order.
            choices = [match and _CHOICE_ID.search(match[2]) for match in matches]
            return [
                match and match[1].replace("-", "_") + (f"/{one[1]}" if one else "")  # Legacy exports have hyphens.
                for match, one in zip(matches, choices, strict=True)
            ]
    return None


def _is_row_of_texts(study: Study, table: Spreadsheet, ids: int) -> bool:
    """Whether the first row describes the columns, by the names of Qualtrics' own or by the texts of questions."""
    pairs = [(reading.key(name), cell) for name, cell in zip(table.header, table.rows[0][1], strict=True)]
    own = {pairs[ids][0], *_QUALTRICS_COLUMNS}
    if any(name in own and reading.key(cell) == name for name, cell in pairs):
        return True
    texts = {reading.key(question.id): words(question.text) for question in study.questions if question.options}
    labels = {words(option.label) for question in study.questions for option in question.options}
    return any(texts.get(name) and words(cell) == texts[name] and texts[name] not in labels for name, cell in pairs)


def question_columns(study: Study, table: Spreadsheet, import_ids: ImportIds | None = None) -> dict[int, int]:
    """Find each question's column: by ImportId if it has one, or else by name, or else by text.

    ImportId comes first because names repeat, and need not match their rows.
    """
    by_import_id = {import_id: place for place, import_id in reversed(list(enumerate(import_ids or ()))) if import_id}
    columns = {}
    by_name = []
    for number, question in enumerate(study.questions):
        if question.is_screen:
            continue
        name = (question.import_id or question.id).replace("-", "_")
        spellings = [name, *_other_import_ids(study, question, name)]
        place = next((by_import_id[spelling] for spelling in spellings if spelling in by_import_id), None)
        if place is not None:
            columns[number] = place
        elif not (question.import_id and by_import_id):
            by_name.append(question.id)
    prefixed = table.columns([f"answers.{name}" for name in by_name])
    named = table.columns(by_name) | {name.removeprefix("answers."): place for name, place in prefixed.items()}
    columns |= {study.question_numbers[name]: place for name, place in named.items() if place not in columns.values()}
    left = [study.question_numbers[name] for name in by_name if name not in named]
    taken = {*columns.values(), *table.columns(study.definition.attributes).values()}
    return columns | _by_wording(study, table, left, taken)


def _other_import_ids(study: Study, question: Question, name: str) -> list[str]:
    """List the other ImportIds that something typed can have. Exports differ in which they end with _TEXT."""
    if question.options:
        return []
    if not name.endswith("_TEXT"):
        return [f"{name}_TEXT"]
    owner = study.definition.leader_of(question)
    if owner is not question:  # A legacy export does not number the only text that is beside a choice.
        return [f"{owner.import_id}_TEXT"] if sum(bool(option.specify) for option in owner.options) == 1 else []
    # A row's text has the same stem as the row's own column.
    return [] if re.search(r"QID\d+(#\d+)?_x?\d+", name) else [name.removesuffix("_TEXT")]


def words(text: str) -> str:
    """Reduce a text to its words. Platforms differ in their spaces, quotation marks and brackets."""
    folded = unicodedata.normalize("NFC", without_html(text)).casefold()
    return re.sub(r"[\s\[\]\"'“”‘’*?:.–—-]+", " ", folded).strip()


def _spellings(name: str) -> list[str]:
    """List what a column's name may hold, the surest first: a question's code, its text, or its text after a number."""
    match = _NUMBERED.fullmatch(name)
    if not match:
        return ["", words(name), ""]
    code = "" if match[1].isdigit() else match[1].replace("[", "_").removesuffix("]").casefold()
    return [code, words(name), words(match[2])]


def _by_wording(study: Study, table: Spreadsheet, questions: list[int], taken: set[int]) -> dict[int, int]:
    """Match questions to columns by their wording, where only one question and one column have it."""
    spellings = {place: _spellings(name) for place, name in enumerate(table.header) if questions and place not in taken}
    columns: dict[int, int] = {}
    for kind in range(3):
        places: dict[str, list[int]] = {}
        numbers: dict[str, list[int]] = {}
        for place in spellings.keys() - columns.values():
            places.setdefault(spellings[place][kind], []).append(place)
        for number in set(questions) - columns.keys():
            question = study.questions[number]
            numbers.setdefault(words(question.text) if kind else question.id.casefold(), []).append(number)
        for spelt in places.keys() & numbers.keys() - {""}:
            if len(places[spelt]) > 1 or len(numbers[spelt]) > 1:
                raise table.column_error(
                    places[spelt][0],
                    "its wording fits more than one question or column; name it after the question's id",
                )
            columns[numbers[spelt][0]] = places[spelt][0]
    return columns


def names_a_question(study: Study) -> reading.IsHeader:
    known = {words(text) for question in study.questions for text in (question.id, question.text)} - {""}
    return lambda cells: any(words(spelling) in known for cell in cells for spelling in _spellings(cell))
