"""Options that have a condition of their own, so that not everyone who answers their question sees them."""

from fieldwise.questionnaire.conditions import Condition, joined, parse
from fieldwise.questionnaire.kinds.multi import MultiQuestion
from fieldwise.questionnaire.measures import Measure
from fieldwise.studies.layout import Layout


def shown_if(study: Layout, number: int, measure: Measure) -> Condition | None:
    """Who is shown any of the options that a measure is of. None if everyone is."""
    question = study.questions[number]
    if not any(option.ask_if for option in question.options):
        return None
    texts = [option.ask_if for option in question.options_of(measure)]
    if not texts or None in texts:
        return None
    return joined("any", [parse(text) for text in dict.fromkeys(texts) if text])


def own_base(study: Layout, number: int, measure: Measure) -> Condition | None:
    """Who is in the base of a tick-all's option, if that is not everyone who answered.

    Someone who was not shown an option because of their market or their arm has said nothing about it. Where it is
    carried forward from an earlier list they have: someone who has not heard of a brand does not use it. The other
    kinds' options compete with each other, so they keep one base.
    """
    condition = shown_if(study, number, measure) if isinstance(study.questions[number], MultiQuestion) else None
    if condition is None:
        return None
    is_carried_forward = any(study.questions[each].is_list for each in study.questions_read(condition))
    return None if is_carried_forward else condition
