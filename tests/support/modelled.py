"""Sample a crowd again and again, and score its modelled table books against the whole crowd's figures."""

from dataclasses import dataclass, replace

import numpy as np

from fieldwise.analysis import tables
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.modelled.check import LEAST_ANSWERS, check
from fieldwise.auth.callers import SERVICE
from fieldwise.simulation import refielding
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support.studies import scale

SMALLEST, LARGEST = 0.02, 0.6  # The columns that are scored have between these shares of the crowd.
STANDING_OUT = 0.05
FIELDS = ("estimate", "ci_low", "ci_high", "direct", "disagrees")


def study_of(questions, crowd, people, each=None):
    fields = {"id": "simulated", "completes": people, "per_respondent": each or len(questions), "unit": "question"}
    return Study(Definition.model_validate(fields | {"questions": questions, "attributes": list(crowd.attributes)}))


def unrelated_groups(rng, questions, groups, apart, options=2, size=20_000):
    """Each group stands by chance about `apart` standard deviations from the rest on each question, and nothing else
    relates two questions."""
    group = rng.integers(groups, size=size)
    latent = apart * rng.normal(size=(groups, questions))[group] + rng.normal(size=(size, questions))
    answers = 1.0 + np.digitize(latent + rng.normal(0, 0.4, questions), np.linspace(-2, 2, options + 1)[1:-1])
    written = [scale(f"q{n}", options) | {"ordered": options > 2} for n in range(questions)]
    return written, Crowd.recorded(answers, group=group.astype(str))


def everything_asked(study, crowd):
    everyone = Study(study.definition.model_copy(update={"completes": len(crowd)}))
    field = Interviews(everyone, crowd, np.random.default_rng(0))
    return field.as_given(field.eligible)


def _cells(frame, request, columns):
    """An array of fields by rows by these columns, with figures as shares of their range; and the rows' kinds."""
    book = tables.book(frame, request, SERVICE)
    places = {(column.variable, column.value): place for place, column in enumerate(book.columns)}
    cells, kinds = [], []
    for table in book.tables:
        question = frame.study.questions[frame.study.question_numbers[table.question_id]]
        span = question.measures[0].span
        for row in (row for row in table.rows if row.kind in ("option", "mean")):
            found = [row.cells[places[column]] if column in places else None for column in columns]
            fields = np.array([[getattr(cell, name, None) for cell in found] for name in FIELDS], float)
            fields[:-1] /= 1 if row.is_share else span
            cells.append(fields)
            kinds.append("shares" if row.is_share else "means")
    return np.stack(cells, axis=1), np.array(kinds)


@dataclass
class Score:
    to_plain: float
    to_plain_se: float
    to_ordinary: float
    in_small: float  # This and the next are against the plain split, in columns of under 5% and of over 15%.
    in_large: float
    large_to_ordinary: float
    coverage: float
    standing_out: float
    flagged: float

    def __str__(self):
        return (
            f"error {self.to_plain:.3f} ±{self.to_plain_se:.3f} of a plain split's (small {self.in_small:.2f}, large "
            f"{self.in_large:.2f}), {self.to_ordinary:.3f} of the ordinary (large {self.large_to_ordinary:.2f}); "
            f"coverage {self.coverage:.1%}, standing out {self.standing_out:.1%}; flagged {self.flagged:.1%}"
        )


class Trial:
    """With `ours`, Fieldwise draws the questions and borrows. Otherwise the plain split's own answers are modelled.

    With `raked`, people come with chances that depend on those attributes, and are raked back to the crowd's margins.
    """

    def __init__(self, study, crowd, banner, ours=False, raked=()):
        self.study, self.crowd, self.ours = study, crowd, ours
        whole = everything_asked(study, crowd)
        columns = tables.book(whole, TablesRequest(banner=banner), SERVICE).columns
        columns = [columns[0], *(each for each in columns[1:] if SMALLEST <= each.n / len(crowd) <= LARGEST)]
        self.columns = [(column.variable, column.value) for column in columns]
        self.shares = np.array([column.n for column in columns[1:]]) / len(crowd)
        cells, self.kinds = _cells(whole, TablesRequest(banner=banner), self.columns)
        self.truth = cells[0, :, 1:]
        total = cells[0, :, :1]
        spread = np.where(self.kinds[:, None] == "shares", np.sqrt(np.abs(total * (1 - total))) + 1e-9, 1)
        self.stands_out = np.abs(self.truth - total) / spread
        self.chances, margins = np.ones(len(crowd)), []
        for name in raked:
            values, which, counts = np.unique(crowd.attributes[name], return_inverse=True, return_counts=True)
            self.chances *= np.linspace(1, 2.5, len(values))[which]
            margins += [f"{name}:{value}={count}" for value, count in zip(values, counts, strict=True)]
        self.request = TablesRequest(banner=banner, margin=margins)

    def fielded(self, rng):
        """The frame to model, and a plain split of the same people."""
        size = self.study.definition.completes
        people = self.crowd[rng.choice(len(self.crowd), size, p=self.chances / self.chances.sum())]
        field = Interviews(self.study, people, rng)
        plain = field.as_given(next(refielding.splits(self.study, field.eligible, rng)))
        return Interviews(self.study, people, rng, borrow=True).run() if self.ours else plain, plain

    def modelled(self, frame):
        return _cells(frame, self.request.model_copy(update={"modelled": True}), self.columns[1:])[0]

    def scores(self, reps, seed=0):
        rng = np.random.default_rng(seed)
        runs = []
        for _ in range(reps):
            frame, plain = self.fielded(rng)
            cells = self.modelled(frame)
            alone = self.request.model_copy(update={"estimator": "human"})
            runs.append([*cells, _cells(plain, alone, self.columns[1:])[0][0] if self.ours else cells[3]])
        runs = np.moveaxis(np.array(runs), 1, 0)
        return {kind: self._score(runs[:, :, self.kinds == kind], kind) for kind in dict.fromkeys(self.kinds)}

    def _score(self, runs, kind):
        value, low, high, direct, disagrees, plain = runs
        truth, stands_out = self.truth[self.kinds == kind], self.stands_out[self.kinds == kind]
        scored = ~np.isnan(value + plain + truth)
        ours, ordinary, split = (np.where(scored, each - truth, 0) ** 2 for each in (value, direct, plain))
        held = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
        to_plain = ours.sum() / split.sum()
        by_run = (ours - to_plain * split).sum(axis=(1, 2))

        def within(columns, other):
            return ours[..., columns].sum() / other[..., columns].sum() if columns.any() else np.nan

        return Score(
            to_plain,
            by_run.std(ddof=1) * np.sqrt(len(by_run)) / split.sum(),
            ours.sum() / ordinary.sum(),
            within(self.shares < 0.05, split),
            within(self.shares > 0.15, split),
            within(self.shares > 0.15, ordinary),
            held[scored].mean(),
            held[scored & (stands_out >= np.nanquantile(stands_out, 1 - STANDING_OUT))].mean(),
            disagrees[scored].mean(),
        )

    def checks(self, reps, seed=0):
        """For each sample, the check's ratio and standard error; and the true ratio over all the samples."""
        rng = np.random.default_rng(seed)
        whole = everything_asked(self.study, self.crowd)
        truth = _by_cell(whole, self.request.model_copy(update={"margin": []}), "estimate")
        stated, errors = [], np.zeros(2)
        for _ in range(reps):
            frame, _ = self.fielded(rng)
            reply = check(frame, self.request, SERVICE)
            stated.append((reply.error_ratio, reply.error_ratio_se))
            cells = _by_cell(frame, self.request.model_copy(update={"modelled": True}), "estimate", "direct")
            errors += np.nansum(
                [(np.array(figures) - truth.get(key, np.nan)) ** 2 for key, figures in cells.items()], axis=0
            )
        return *np.array(stated).T, errors[0] / errors[1]


def _by_cell(frame, request, *names):
    """Every figure of a book that the check covers, as a share of its range."""
    book = tables.book(frame, request, SERVICE)
    spans = {question.id: question.measures[0].span for question in frame.study.questions if question.measures}
    return {
        (table.question_id, row.label, column.variable, column.value): np.array(
            [getattr(cell, name) for name in names], float
        )
        / (1 if row.is_share else spans[table.question_id])
        for table in book.tables
        for row in table.rows
        for column, cell in zip(book.columns[1:], row.cells[1:], strict=True)
        if row.kind != "quantile" and cell.n >= LEAST_ANSWERS
    }


def unrelated(questions, groups, apart, people, options=5):
    written, crowd = unrelated_groups(np.random.default_rng(0), questions, groups, apart, options)
    return Trial(study_of(written, crowd, people), crowd, ["group"])


def shuffled(crowd, rng):
    """The crowd with attributes that say nothing of its answers."""
    return replace(crowd, attributes={name: rng.permutation(values) for name, values in crowd.attributes.items()})
