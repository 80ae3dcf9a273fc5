"""Check a study's conditions when it is created or changed, so that none can fail in the field."""

from collections.abc import Collection

from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.conditions import Comparison, Reference, equal, parse
from fieldwise.questionnaire.variables import Variable
from fieldwise.studies.layout import Layout
from fieldwise.values import as_text

_MATCHING = ("=", "!=", "anyof", "allof")
_ORDERING = ("<", "<=", ">", ">=")


def check(study: Layout) -> None:
    definition = study.definition
    core = study.core_questions
    opening = {number for unit in study.opening for number in study.units[unit].questions}
    names = {*definition.attributes, *study.question_numbers}
    for name, values in definition.groups.items():
        if name in names:
            raise Invalid("an attribute or a question has this name already", f"groups.{name}")
        for value, text in values.items():
            _check(
                study, text, f"groups.{name}.{value}", names, study.unit_of, "a group cannot read an attention check"
            )
        names.add(name)
    everyone = "only attributes and core questions are known for everyone"
    for place, text in enumerate(definition.screen_out_if):
        _check(study, text, f"screen_out_if.{place}", names, core, everyone)
    for place, quota in enumerate(definition.quotas):
        _check(study, quota.when, f"quotas.{place}.when", names, core, everyone)
    for place, module in enumerate(definition.modules):
        known, rule = opening, "a rotating module reads only attributes and the opening, which come before the draw"
        if module.core:
            known = {number for number in core if study.unit_of[number] < study.unit_numbers[module.id]}
            rule = "a core module reads only attributes and the core modules before it"
        if module.ask_if:
            _check(study, module.ask_if, f"modules.{place}.ask_if", names, known, rule)
    for name in definition.model_sees:
        if study.question_number(name, "model_sees", estimated=False) not in opening:
            raise Invalid(f"{quoted(name)} is not in the opening, so not everyone has it before the draw", "model_sees")
        if definition.history_size == 0:
            raise Invalid("with a history_size of 0 the model would see none of them; remove one", "model_sees")
    always = sum(study.units[unit].seconds for unit in study.core if not study.units[unit].ask_if)
    if definition.interview_seconds and study.rotating.any() and always >= definition.interview_seconds:
        raise Invalid(f"the core alone takes {always:.0f} seconds; allow more, or shorten it", "interview_seconds")


def _check(study: Layout, text: str, field: str, names: set[str], known: Collection[int], rule: str) -> None:
    condition = parse(text)
    for name in condition.reads:
        if name not in names:
            raise Invalid(f"there is no attribute, question or earlier group {quoted(name)}", field)
        if name in study.definition.attributes and name in study.question_numbers:
            raise Invalid(f"{quoted(name)} is both an attribute and a question; rename one", field)
        if not all(number in known for number in study.variables[name].questions):
            raise Invalid(f"{quoted(name)} cannot be known here: {rule}", field)
    for comparison in condition.comparisons:
        for one, other in ((comparison.left, comparison.right), (comparison.right, comparison.left)):
            if isinstance(one, Reference) and other is not None and not isinstance(other, Reference):
                for constant in other if isinstance(other, list) else [other]:
                    try:
                        _check_constant(study, study.variables[one.name], comparison, constant)
                    except ValueError as error:
                        raise Invalid(
                            f"{quoted(one.name)} is never {quoted(as_text(constant))}; {error}", field
                        ) from None


def _check_constant(study: Layout, variable: Variable, comparison: Comparison, constant: object) -> None:
    if variable.source == "answer":
        if constant is not None and (comparison.operator not in _ORDERING or isinstance(constant, str)):
            study.questions[variable.questions[0]].check_constant(constant)
        return
    asked = study.definition.link.attributes if study.definition.link else []
    values = list(variable.values) or next((each.options for each in asked if each.name == variable.name), [])
    if values and comparison.operator in _MATCHING and not any(equal(value, constant) for value in values):
        raise ValueError(f"its values are {quoted(', '.join(values))}")
