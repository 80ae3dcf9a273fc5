"""What LimeSurvey's and Formbricks' exports do in ways of their own, put as a plain table would have it."""

import re

from fieldwise.errors import quoted
from fieldwise.fielding.webhooks import is_label, untranslated
from fieldwise.imports.headers import words
from fieldwise.questionnaire.compound import Compound
from fieldwise.questionnaire.kinds.rank import RankQuestion
from fieldwise.questionnaire.platforms import LIMESURVEY_OTHER
from fieldwise.questionnaire.question import Question
from fieldwise.spreadsheets.reading import Table
from fieldwise.studies.study import Study

_WITH_PART = re.compile(
    r"(?:(\w+)\. )?(.*?) ?\[([^\[\]]+)\]", re.DOTALL
)  # code[part], text [part], or "code. text [part]"
_PLACE = re.compile(r"(?:rank )?(\d+)")


def _add(table: Table, name: str, cells: list[str]) -> None:
    table.header.append(name)
    for (_, row), cell in zip(table.rows, cells, strict=True):
        row.append(cell)


def read_limesurvey_parts(study: Study, table: Table) -> set[int]:
    """Rename the columns of subquestions and of "other", and join a ranking's. It gives the columns that it used up."""
    parts = {place: found for place, name in enumerate(table.header) if (found := _WITH_PART.fullmatch(name))}
    by_text: dict[str, list[Question]] = {}
    for each in study.questions if parts else ():
        by_text.setdefault(words(each.text), []).append(each)
    rankings: dict[str, dict[int, int]] = {}
    for place, found in parts.items():
        stem = found[1] or found[2]
        part = found[3]
        if table.header[place] in study.question_numbers:
            continue
        named = [study.questions[study.question_numbers[stem]]] if stem in study.question_numbers else None
        questions = named or by_text.get(words(found[2]), [])
        if f"{stem}_{part}" in study.question_numbers:
            table.header[place] = f"{stem}_{part}"
        elif len(questions) != 1:
            continue
        elif isinstance(questions[0], RankQuestion) and (rank := _PLACE.fullmatch(part.casefold())):
            rankings.setdefault(questions[0].id, {})[int(rank[1])] = place
        else:
            _read_part(questions[0], part, table, place)
    for name, places in rankings.items():
        _add(table, name, ["|".join(filter(None, (row[places[n]] for n in sorted(places)))) for _, row in table.rows])
    return {place for places in rankings.values() for place in places.values()}


def _read_part(question: Question, part: str, table: Table, place: int) -> None:
    other = question.other_option
    if other and part.casefold() == "other":
        table.header[place] = str(other.specify)
        if isinstance(question, Compound):  # its text is its tick
            _add(table, question.column_name(other), ["1" if row[place] else "" for _, row in table.rows])
        elif (own := table.column(question.id)) is not None:
            for _, row in table.rows:
                row[own] = other.written("code")[0] if row[own] == LIMESURVEY_OTHER else row[own]
    elif isinstance(question, Compound):
        for option in (each for each in question.options if each.code == part):
            table.header[place] = question.column_name(option)


def is_from_formbricks(table: Table) -> bool:
    return table.column("Formbricks ID (internal)") is not None


def read_formbricks_others(study: Study, table: Table, columns: dict[int, int]) -> set[int]:
    """It puts what was typed in place of the option. In any other file, that would be a mistake to point out.

    This gives the columns of option ids that it read.
    """
    used: set[int] = set()
    if not is_from_formbricks(table):
        return used
    for number, place in list(columns.items()):
        question = study.questions[number]
        texts = []
        others = [each for each in question.options if each.specify]
        if len(others) != 1 or (beside := study.question_numbers[str(others[0].specify)]) in columns:
            continue
        if question.is_list and any("; " in each.label for each in question.options):  # its parts cannot be told apart
            continue
        ids = table.column(f"{table.header[place]} - Option ID")
        used |= set() if ids is None else {ids}
        for line, row in table.rows:
            chosen = row[place].split("; ") if question.is_list else [row[place]]
            typed = [each for each in chosen if each and not is_label(question, each)]
            if ids is not None and _has_translation(chosen, typed, row[ids]):
                raise table.error(line, untranslated(question, typed[0]), place)
            if typed:
                row[place] = "|".join([*(each for each in chosen if each and each not in typed), others[0].shown])
            texts.append("; ".join(typed))
        if ids is None and any(texts):
            examples = quoted("; ".join(dict.fromkeys(filter(None, texts))))
            table.notes.append(
                f"In {question.id}, text that is no option's label is read as “{others[0].shown}”: {examples}. If any "
                "is an option in another language, add it as an alias, and import again."
            )
        _add(table, study.questions[beside].id, texts)
        columns[beside] = len(table.header) - 1
    return used


def _has_translation(chosen: list[str], typed: list[str], option_ids: str) -> bool:
    """Whether Formbricks has matched more of the texts to its own options than we have."""
    matched = [each for each in option_ids.split(",") if each.strip() not in ("", "other")]
    return bool(typed) and len(matched) > len([each for each in chosen if each]) - len(typed)
