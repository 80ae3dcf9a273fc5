"""What the methods statement says of each coded question."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.coded.blocks import answer_weights
from fieldwise.analysis.coded.samples import by_person, parts_of
from fieldwise.analysis.figures import Figures
from fieldwise.analysis.people import Cut
from fieldwise.analysis.quantities import Quantity
from fieldwise.predictions.coding_prompts import Coder
from fieldwise.questionnaire.codeframes import Code, Codeframe
from fieldwise.stats.arrays import ratio
from fieldwise.studies.codings import Coding

# An analyst's key can read the statement, and a code's description may quote an answer.
STAND_IN = Codeframe(codes=[Code(value=1, label="LABEL", description="DESCRIPTION")])


class CodedQuestion(NamedTuple):
    id: str
    coding: Coding
    answers: int
    by_model: int
    drawn: int  # These checks were drawn at random by the queue.
    chosen: int  # These were chosen by someone, or uploaded.
    is_whole: bool  # People coded every answer.
    uncorrected: list[str]  # These codes have too few checks.
    # These are the median and the largest of the points by which the checks moved the model's shares, and that code.
    moved: tuple[str, str, str] | None
    prompt: str


def described(total: Cut, figures: Figures, questions: Collection[int]) -> list[CodedQuestion]:
    """Describe the coded questions among these. `figures` are those of the total."""
    return [_described(total, figures, number) for number in total.people.frame.coded if number in questions]


def _described(total: Cut, figures: Figures, number: int) -> CodedQuestion:
    frame = total.people.frame
    coded = frame.coded[number]
    parts = parts_of(frame, number)
    sample = parts.most_checked.sample
    measures = frame.study.tabled[number].measures
    cells = figures.of([Quantity(number, measure) for measure in measures])
    weight = answer_weights(total.people, number) * np.isin(np.arange(len(frame.counted)), total.members)
    is_ticked, is_known = (weight @ by_person(frame, number, array) for array in coded.by_model)
    points = 100 * np.abs(cells.ends.value[0] - ratio(is_ticked, is_known, otherwise=np.nan))
    points[~cells.is_shown[0]] = np.nan
    moved = None
    if not np.isnan(points).all():
        moved = f"{np.nanmedian(points):.1f}", f"{np.nanmax(points):.1f}", str(measures[np.nanargmax(points)].option)
    is_called = bool(coded.coding.models_used)
    return CodedQuestion(
        id=frame.study.questions[number].id,
        coding=coded.coding,
        answers=len(coded),
        by_model=coded.coded_by_model,
        drawn=int((sample.is_drawn | sample.is_waiting).sum()),
        chosen=int(sample.is_chosen.sum()),
        is_whole=parts.are_all_checked,
        uncorrected=[str(measure.option) for measure in measures if not parts.of[measure].has_enough],
        moved=moved,
        prompt=Coder.of(frame.study.questions[number], STAND_IN).prompt("ANSWER").in_full if is_called else "",
    )
