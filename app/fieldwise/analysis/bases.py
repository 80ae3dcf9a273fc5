"""Put conditions, filters and a table's base into words."""

from fieldwise.analysis import hidden, reach
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import SHARES
from fieldwise.questionnaire.conditions import EMPTINESS, Comparison, Reference, operand_text, parse, text_of
from fieldwise.records.design_weights import weighed
from fieldwise.studies.layout import Layout

# A question whose text is longer than this is named by its id, which then reads better.
LONGEST = 80
_WORDS = {
    "=": "is",
    "!=": "is not",
    "<": "is under",
    "<=": "is at most",
    ">": "is over",
    ">=": "is at least",
    "contains": "includes",
    "notcontains": "does not include",
    "anyof": "is any of",
    "allof": "includes all of",
    "matches": "matches",
    "empty": "is blank",
    "notempty": "is answered",
}


def name_of(study: Layout, name: str) -> str:
    variable = study.variables[name]
    text = study.questions[variable.questions[0]].text if variable.source == "answer" else ""
    return f"“{text}”" if 0 < len(text) <= LONGEST else name


def in_words(study: Layout, condition: str) -> str:
    return text_of(parse(condition).root, lambda comparison: _comparison_in_words(study, comparison))


def _comparison_in_words(study: Layout, comparison: Comparison) -> str:
    """Name the variable by its question's text, and options by their labels."""
    if not isinstance(comparison.left, Reference) or comparison.left.name not in study.variables:
        return comparison.text
    name = comparison.left.name
    if comparison.operator == "atleast":
        return f"{name_of(study, name)} includes at least {operand_text(comparison.right)} of its options"
    words = f"{name_of(study, name)} {_WORDS[comparison.operator]}"
    if comparison.operator in EMPTINESS:
        return words
    labels = []
    for constant in comparison.right if isinstance(comparison.right, list) else [comparison.right]:
        text = operand_text(constant)
        # A condition reads an open answer's words, and never its codes.
        is_coded = not study.coded.keys().isdisjoint(study.variables[name].questions)
        label = text if is_coded else study.label_of(name, text)
        labels.append(text if label == text else f"“{label}”")
    return f"{words} {', '.join(labels)}"


def value_in_words(study: Layout, name: str, value: str) -> str:
    """Put a filter's value into words. It may be a range, such as 18..34."""
    low, dots, high = value.partition("..")
    if not dots:
        return study.label_of(name, value)
    if low and high:
        return f"{low} to {high}"
    return f"{low} or more" if low else f"up to {high}"


def filters_in_words(study: Layout, filters: list[tuple[str, str]]) -> list[str]:
    by_name: dict[str, list[str]] = {}
    for name, value in filters:
        by_name.setdefault(name, []).append(value_in_words(study, name, value))
    coded = {study.questions[number].id for number in study.coded}
    verbs = {name: "includes" if study.variables[name].is_list or name in coded else "is" for name in by_name}
    return [f"{name_of(study, name)} {verbs[name]} {' or '.join(values)}" for name, values in by_name.items()]


def base_of(total: Cut, number: int, filters: list[str], with_unsure: bool) -> str:
    """Say who is in the base of a question's table. `filters` are in words already, and `total` is who fits them."""
    study = total.people.study
    question = study.questions[number]
    module = next((module for module in study.definition.modules if module.id == question.module), None)
    conditions = [in_words(study, text) for text in (module and module.ask_if, question.ask_if) if text] + filters
    conditions = [f"({text})" if " or " in text and conditions[1:] else text for text in conditions]
    words = f"Respondents for whom {' and '.join(conditions)}," if conditions else "All respondents"
    if question.options and all(option.ask_if for option in question.options):
        words += " with any of its options to choose from,"
    if weighed(total.people.frame, number).is_sampled:
        words += " who were asked, at random, and answered"
    else:
        words += " who answered"
    leader = study.definition.leader_of(question)
    for option in (option for option in leader.options if option.specify == question.id):
        words += f" in their own words beside “{option.shown}”"
    if unsure := " and ".join(f"“{option.shown}”" for option in question.options if option.missing):
        words += f", {'including' if with_unsure else 'leaving out'} {unsure}"
    measures = question.measures_for(SHARES) if any(option.ask_if for option in question.options) else []
    conditional = [measure for measure in measures if hidden.shown_if(study, number, measure)]
    if not all(hidden.own_base(study, number, measure) for measure in conditional):
        words += ". An option that someone was not shown counts as not chosen"
        if any(hidden.own_base(study, number, measure) for measure in conditional):
            words += ", unless its row says otherwise"
    if (share := reach.field_shares(total, [number])[number]) < reach.LEAST_FIELD_SHARE:
        words += f". Only {share:.0%} of them had a chance of being asked"
    return words
