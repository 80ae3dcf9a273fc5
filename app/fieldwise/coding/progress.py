"""How far a question's checking has come: its margin, the checks that it needs, and where the model goes wrong."""

import math

import numpy as np
import sqlalchemy as sa

from fieldwise.analysis import weights
from fieldwise.analysis.coded import words
from fieldwise.analysis.coded.samples import Part, parts_of
from fieldwise.analysis.figures import Cells, Method, estimated
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.people import People
from fieldwise.analysis.quantities import USUAL, Plan
from fieldwise.analysis.schemas import WeightsRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.coding import answers
from fieldwise.coding.codeframes import codebook
from fieldwise.coding.schemas import CodeErrors, Progress
from fieldwise.predictions import codes
from fieldwise.predictions.holds import Holds
from fieldwise.predictions.usage import Usage
from fieldwise.records import frame_cache
from fieldwise.records.coded import CodedAnswers
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store, StudyReader
from fieldwise.stats.arrays import Array, ratio
from fieldwise.stats.intervals import yes_no_interval

USUAL_MARGIN = 0.05
TAIL = np.array(0.025)


def read(store: Store, study_id: str, question_id: str | None, margin: float | None = None) -> list[Progress]:
    """Describe one coded question, or all of them."""
    with frame_cache.with_reader(store, study_id) as (frame, reader):
        study = frame.study
        numbers = [answers.coded_question(study, question_id)] if question_id else list(study.coded)
        margin = margin or study.definition.target_margin or USUAL_MARGIN
        return [_progress(reader, frame, number, margin) for number in numbers]


def _progress(reader: StudyReader, frame: Frame, number: int, wanted: float) -> Progress:
    coded = frame.coded[number]
    whole = parts_of(frame, number).whole
    cells = _cells(frame, number)
    margin = None
    least_margin = None
    needed = None
    if cells.is_shown.all():
        margins = (cells.ends.high - cells.ends.low)[0] / 2
        if_all = yes_no_interval(cells.ends.value[0], cells.base[0], TAIL)
        least = np.minimum((if_all.high - if_all.low) / 2, margins)
        margin = float(margins.max())
        least_margin = float(least.max())
        needed = _checks_needed(whole, margins, least, wanted)
    elif len(coded):
        needed = _checks_to_start(whole)
    rows = codes.rows
    pending = sa.select(sa.func.count()).where(codes.PENDING, rows.study == reader.row.pk, rows.question == number)
    waiting = reader.connection.scalar(pending) or 0
    return Progress(
        **dict(codebook(frame.study.questions[number].id, coded.coding)),
        answers=len(coded),
        coded_by_model=coded.coded_by_model,
        waiting_for_model=waiting,
        model_stopped=_why_stopped(reader, coded.coding.called_model) if waiting else None,
        failed=int(coded.has_failed.sum()),
        checked=len(coded.histories),
        to_check_again=len(coded.histories) - int(whole.sample.is_checked.sum()),
        waiting_checks=int(whole.sample.is_waiting.sum()),
        has_enough_checks=margin is not None,
        margin=margin,
        least_margin=least_margin,
        wanted_margin=wanted,
        checks_needed=needed,
        agreement=_agreement(coded, whole),
        errors=_errors(coded),
        notes=words.on_questions(frame, [number]),
    )


def _why_stopped(reader: StudyReader, model: str | None) -> str | None:
    if not Usage.model_validate(reader.row.usage).room(reader, pool=False):
        return "the study's llm_budget is used up"
    trouble = Holds.of(reader.row.holds).held().get(model or "")
    return trouble.cause if trouble else None


def _cells(frame: Frame, number: int) -> Cells:
    """Estimate the question's shares for everyone, under the study's own survey weights."""
    people = People(frame, WeightsRequest(weights=weights.usual(Variables(frame, 1))[0]), SERVICE)
    plan = Plan(frame.study, [number], [USUAL])
    return estimated([people.cut([])], plan.families, Method()).cells


def _unchecked(part: Part) -> int:
    return int((~part.sample.is_checked).sum())


def _checks_to_start(part: Part) -> int:
    """Count about how many more checks a question needs before it has intervals."""
    sample = part.sample
    counted = int(sample.is_drawn.sum())
    # Answers that came since the last check must be checked at the rate of the others.
    catching_up = sample.is_late.sum() * counted / max(len(sample.weight) - sample.is_late.sum(), 1)
    return min(max(part.checks_short - int(sample.is_waiting.sum()), math.ceil(catching_up), 1), _unchecked(part))


def _checks_needed(part: Part, margins: Array, least: Array, wanted: float) -> int | None:
    """Find how many more checks bring every code within the margin, or None if checking every answer would not.

    With n checks of N answers, the checking adds to a squared margin in proportion to 1/n − 1/N.
    """
    if margins.max() <= wanted:
        return 0
    if least.max() > wanted:
        return None
    is_wide = margins > wanted
    kept = ((wanted**2 - least[is_wide] ** 2) / (margins[is_wide] ** 2 - least[is_wide] ** 2)).min()
    size = len(part.sample.weight)
    made = size - _unchecked(part)
    # Checks at unequal rates are worth a little less than their number, and are taken to go on being so.
    now = 1 / part.reach.worth if part.sample.is_late.any() else ratio(1, part.sample.is_drawn.sum(), 1) - 1 / size
    return int(np.clip(math.ceil(1 / (kept * now + 1 / size)) - min(made, part.sample.is_drawn.sum()), 1, size - made))


def _agreement(coded: CodedAnswers, whole: Part) -> float | None:
    """Estimate the share of the model's answers that have the same codes as a person would give."""
    rows = whole.checked.rows
    is_compared = coded.by_model.is_known[rows]
    is_same = ((coded.by_model.is_ticked[rows] == coded.by_people.is_ticked[rows]) | ~is_compared).all(axis=1)
    weight = whole.checked.weight * is_compared.any(axis=1)
    return float(weight @ is_same / weight.sum()) if weight.any() else None


def _errors(coded: CodedAnswers) -> list[CodeErrors]:
    """List the codes on which the model and a person have differed, the worst first."""
    rows = list(coded.histories)
    is_compared = coded.by_model.is_known[rows] & coded.by_people.is_known[rows]
    by_model = coded.by_model.is_ticked[rows] & is_compared
    by_people = coded.by_people.is_ticked[rows] & is_compared
    missed = by_people & ~by_model
    added = by_model & ~by_people
    swaps = missed.T.astype(np.float32) @ added
    listed = coded.coding.codeframe.codes
    errors = [
        CodeErrors(
            value=code.value,
            label=code.label,
            agreed=int((by_model[:, place] & by_people[:, place]).sum()),
            missed=int(missed[:, place].sum()),
            added=int(added[:, place].sum()),
            instead=listed[swaps[place].argmax()].label if swaps[place].any() else None,
        )
        for place, code in enumerate(listed)
    ]
    return sorted((one for one in errors if one.missed or one.added), key=lambda one: -(one.missed + one.added))
