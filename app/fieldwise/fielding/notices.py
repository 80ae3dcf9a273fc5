"""Words for a caller about what a correction led to, and about any part of a call that had no effect."""

from collections.abc import Iterable, Mapping

from fieldwise.errors import listed
from fieldwise.fielding.corrections import Effects
from fieldwise.fielding.replies import Reply
from fieldwise.questionnaire.answers import BLANK, Given
from fieldwise.records.rows import TURNED_DOWN, Record
from fieldwise.studies.study import Study

SHUT_OUT = "The respondent's browser can go on only by their personal link, from the export `links`."


def _named(study: Study, numbers: Iterable[int]) -> str:
    return listed([study.questions[number].id for number in numbers])


def about_call(study: Study, record: Record, given: Mapping[int, Given], effects: Effects | None) -> str:
    sentences = []
    if kept := [
        number for number, answer in given.items() if answer == BLANK and record.value(number) not in (None, [])
    ]:
        sentences.append(f"A blank replaces nothing, so these answers were kept: {_named(study, kept)}.")
        sentences.append("To take an answer back, name its question in `clear`.")
    if effects and effects.set_aside:
        sentences.append(f"After the correction, these answers no longer count: {_named(study, effects.set_aside)}.")
    if effects and effects.due and record.person.disposition not in TURNED_DOWN:
        sentences.append(f"These questions now apply, and next-assignment asks them: {_named(study, effects.due)}.")
    if effects and effects.turned_down:
        sentences.append(f"The respondent is now {effects.turned_down.replace('_', ' ')}, and does not count.")
    return " ".join(sentences)


def added(reply: Reply, sentence: str) -> Reply:
    """Return the reply with this sentence after any notice that it has."""
    return reply | {"notice": f"{reply.get('notice', '')} {sentence}".strip()}


def about_hidden(study: Study, reply: Reply, hidden: list[int]) -> Reply:
    """Return the reply with a notice of any answers that a browser has sent and may not change."""
    if not hidden:
        return reply
    names = _named(study, hidden)
    return added(reply, f"These were answered elsewhere, and only a personal token can change them: {names}.")


def second_try(study: Study, record: Record, given: Mapping[int, Given], attributes: Mapping[str, str]) -> str | None:
    """Say why a call is refused, if it would change what a person was turned down for."""
    person = record.person
    if person.exclusion is None and person.disposition not in TURNED_DOWN:
        return None
    asked = {number for number, answer in record.answers.items() if answer.source != "off_route"}
    changed = [n for n, answer in given.items() if n in asked and answer != BLANK and record.value(n) != answer.value]
    failed = [n for n in changed if n in study.checks and record.value(n) not in (study.questions[n].expected or ())]
    if failed and person.exclusion is not None:
        return f"this respondent failed {_named(study, failed)}, which cannot be tried again; an admin can restore them"
    names = {study.questions[number].id for number in changed}
    names |= {name for name, value in attributes.items() if person.latest_attributes.get(name, value) != value}
    if person.disposition in TURNED_DOWN and (retried := names & study.skip_logic.read_by_screening):
        return (
            f"this respondent is {str(person.disposition).replace('_', ' ')}, so a call cannot change "
            f"{', '.join(sorted(retried))}; nothing was stored. "
            "If it was a mistake, import the right value with overwrite=true"
        )
    return None
