"""Options that have a condition of their own, so that not everyone who answers their question sees them."""

from collections.abc import Collection

from fieldwise.errors import listed
from fieldwise.questionnaire.conditions import Condition, joined, parse
from fieldwise.questionnaire.measures import Measure
from fieldwise.studies.layout import Layout


def shown_if(study: Layout, number: int, measure: Measure) -> Condition | None:
    """Return the condition for being shown any of the options of a measure, or None if everyone is."""
    question = study.questions[number]
    if not any(option.ask_if for option in question.options):
        return None
    texts = [option.ask_if for option in question.options_of(measure)]
    if not texts or None in texts:
        return None
    return joined("any", [parse(text) for text in dict.fromkeys(texts) if text])


def own_base(study: Layout, number: int, measure: Measure) -> Condition | None:
    """Return the condition for being in the base of a tick-all's option, or None if everyone who answered is.

    Someone who was not shown an option because of their market or their arm has said nothing about it. Where it is
    carried forward from an earlier list they have: someone who has not heard of a brand does not use it. The other
    kinds' options compete with each other, so they keep one base.
    """
    condition = shown_if(study, number, measure) if study.questions[number].is_tick_all else None
    if condition is None:
        return None
    is_carried_forward = any(study.questions[gate].is_list for gate in study.questions_read(condition))
    return None if is_carried_forward else condition


def own_base_text(study: Layout, number: int, measure: Measure) -> str:
    """Return a key that is the same for a question's measures that have one base. It is blank for everyone's."""
    condition = own_base(study, number, measure)
    return condition.text if condition else ""


def about_bases(study: Layout, questions: Collection[int]) -> list[str]:
    """Write the note on such bases, for views whose rows are labelled by their option alone."""
    names = [
        f"{study.questions[number].id} ({measure.option})"
        for number in sorted(questions)
        for measure in study.questions[number].measures
        if own_base(study, number, measure)
    ]
    return [f"These options' shares are of the people who were shown them: {listed(names)}."] if names else []
