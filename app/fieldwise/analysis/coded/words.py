"""The notes that go with the figures of coded questions."""

from collections.abc import Collection, Iterable

from fieldwise.analysis.coded.samples import parts_of
from fieldwise.errors import listed
from fieldwise.records.frame import Frame


def on_questions(frame: Frame, questions: Iterable[int]) -> list[str]:
    """Say how each of the coded questions among these was coded, and how far it has been checked."""
    return [_on_question(frame, number) for number in sorted(questions) if frame.coded.get(number)]


def _on_question(frame: Frame, number: int) -> str:
    answers = frame.coded[number]
    parts = parts_of(frame, number)
    sample = parts.most_checked.sample
    name = frame.study.questions[number].id
    if parts.are_all_checked:
        return f"{name} is an open question, and people coded every answer."
    checked = sample.is_checked.sum()
    by_model = answers.coded_by_model
    sentences = [f"{name} is an open question. Of its {len(answers):,} answers,"]
    if by_model:
        sentences.append(f"a model coded {by_model:,} and people checked {checked:,}.")
    else:
        sentences.append(f"people coded {checked:,}.")
    has_enough = any(part.has_enough for part in parts.all)
    if has_enough and by_model:
        sentences.append("The checks correct its figures, whose intervals allow for the answers that were not checked.")
    elif has_enough:
        sentences.append("They stand for the rest, and its intervals allow for that.")
    if sample.is_drawn.any() and (late := sample.is_late.sum()):
        sentences.append(f"Answers that came after the last check: {late:,}.")
    if waiting := sample.is_waiting.sum():
        sentences.append(f"Checks that will count once the answers handed out before them are checked: {waiting:,}.")
    if not has_enough and sample.is_chosen.any():
        sentences.append("Codes that were uploaded or chosen stand for no other answer, so check some from the queue.")
    behind = [part for part in parts.all if part.sample.is_checked.sum() < checked]
    if labels := [str(measure.option) for part in behind for measure in part.measures]:
        sentences.append(f"These were added or changed after some checks, and rest on fewer: {listed(labels)}.")
    return " ".join(sentences)


def on_cuts(frame: Frame, questions: Collection[int]) -> list[str]:
    """Write the note on columns and filters that rest on these coded questions."""
    partial = [number for number in sorted(questions) if not parts_of(frame, number).are_all_checked]
    if not partial:
        return []
    names = listed([frame.study.questions[number].id for number in partial])
    return [
        f"Columns and filters by {names} hold only the answers that people checked, weighted to stand for the rest."
    ]
