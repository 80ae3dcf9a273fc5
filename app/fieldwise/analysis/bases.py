"""A table's base, in words."""

import re

from fieldwise.analysis import hidden, reach
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import SHARES
from fieldwise.questionnaire.conditions import parse
from fieldwise.records.design_weights import weighed
from fieldwise.studies.layout import Layout

LONGEST = 80  # of a question's text; beyond it, its id reads better
_WORDS = {"=": "is", "==": "is", "!=": "is not", "<>": "is not", "<": "is under", "<=": "is at most", ">": "is over"}
_WORDS |= {">=": "is at least", "contains": "includes", "notcontains": "does not include", "anyof": "is any of"}
_WORDS |= {"allof": "includes all of", "empty": "is blank", "notempty": "is answered"}
_COMPARISON = re.compile(
    rf"\{{([^{{}}]+)\}}\s*({'|'.join(sorted(_WORDS, key=len, reverse=True))})\s*(\[[^\]]*\]|-?[\d.]+)?", re.IGNORECASE
)


def name_of(study: Layout, name: str) -> str:
    variable = study.variables[name]
    text = study.questions[variable.questions[0]].text if variable.source == "answer" else ""
    return f"“{text}”" if 0 < len(text) <= LONGEST else name


def in_words(study: Layout, condition: str) -> str:
    def comparison(found: re.Match[str]) -> str:
        name = found[1].strip()
        constant = found[3] or ""
        if name not in study.variables:
            return found[0]
        values = [each.strip() for each in constant.strip("[]").split(",") if each.strip()]
        labels = [value if (label := study.label_of(name, value)) == value else f"“{label}”" for value in values]
        return f"{name_of(study, name)} {_WORDS[found[2].lower()]} {', '.join(labels)}" + " " * (not constant)

    return " ".join(_COMPARISON.sub(comparison, parse(condition).text).split())


def value_in_words(study: Layout, name: str, value: str) -> str:
    low, dots, high = value.partition("..")
    ends = f"{low} to {high}" if low and high else f"{low} or more" if low else f"up to {high}"
    return ends if dots else study.label_of(name, value)


def filters_in_words(study: Layout, filters: list[tuple[str, str]]) -> list[str]:
    by_name: dict[str, list[str]] = {}
    for name, value in filters:
        by_name.setdefault(name, []).append(value_in_words(study, name, value))
    verbs = {name: "includes" if study.variables[name].is_list else "is" for name in by_name}
    return [f"{name_of(study, name)} {verbs[name]} {' or '.join(values)}" for name, values in by_name.items()]


def base_of(total: Cut, number: int, filters: list[str], with_unsure: bool) -> str:
    """`filters` are in words already, and `total` is who fits them."""
    study = total.people.study
    question = total.people.study.questions[number]
    module = next((each for each in study.definition.modules if each.id == question.module), None)
    conditions = [in_words(study, text) for text in (module and module.ask_if, question.ask_if) if text] + filters
    conditions = [f"({each})" if " or " in each and conditions[1:] else each for each in conditions]
    words = f"Respondents for whom {' and '.join(conditions)}," if conditions else "All respondents"
    if question.options and all(option.ask_if for option in question.options):
        words += " with any of its options to choose from,"
    if weighed(total.people.frame, number).is_sampled:
        words += " who were asked, at random, and answered"
    else:
        words += " who answered"
    if unsure := " and ".join(f"“{each.shown}”" for each in question.options if each.missing):
        words += f", {'including' if with_unsure else 'leaving out'} {unsure}"
    measures = question.measures_for(SHARES) if any(option.ask_if for option in question.options) else []
    conditional = [each for each in measures if hidden.shown_if(study, number, each)]
    if not all(hidden.own_base(study, number, each) for each in conditional):
        words += ". An option that someone was not shown counts as not chosen"
        if any(hidden.own_base(study, number, each) for each in conditional):
            words += ", unless its row says otherwise"
    if (share := reach.field_shares(total, [number])[number]) < reach.LEAST_FIELD_SHARE:
        words += f". Only {share:.0%} of them had a chance of being asked"
    return words
