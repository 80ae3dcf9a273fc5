"""Field the past wave's people again under one design, and see how many completes its margins would take."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fieldwise.analysis.figures import Ends
from fieldwise.borrowing.model.parameters import FOLDS, fold_of
from fieldwise.errors import Invalid
from fieldwise.planning.drafts import MOST_SHARES, Drafts
from fieldwise.planning.past import PastWave
from fieldwise.planning.schemas import PlanRequest, WantedMargin
from fieldwise.records.frame import Frame
from fieldwise.simulation import refielding
from fieldwise.simulation.interviews import Interviews
from fieldwise.stats.arrays import Array, ratio

# A field is simulated at the size that it is expected to need, within these. Margins are scaled from there.
FEWEST_PEOPLE = 200
MOST_PEOPLE = 3000
MOST_CELLS = 400_000  # This bounds people times figures, unless that would leave under USUAL_PEOPLE.
USUAL_PEOPLE = 1000
# A question is held to a margin if this share of the people concerned answered it.
LEAST_SHARE = 0.25
LEAST_MEMBERS = 30


@dataclass(frozen=True)
class Trial:
    """What one or more simulated fields showed. Margins are as they would be with a single complete."""

    minutes: float
    widest: Array  # This has a row for each field, and a column for each wanted margin.
    hardest: list[str]  # For each wanted margin, this is the question that had the widest in the last field.
    frame: Frame  # This is the last field's.
    rows: Array  # These are the people who came to it, by their rows in the crowd.
    # This is like `widest`, and has the modelled margin as a share of the ordinary one, or 1 if that was not tried.
    narrowed: Array

    def completes(self, wanted: Sequence[WantedMargin]) -> int:
        """Find the completes for all the margins, taking each to fall as one over the root of their number.

        Modelling gains less in a larger field. So beyond the size that was tried, it is taken to add a set number of
        completes, and not to multiply them.
        """
        ordinary = (self.widest.mean(axis=0) / [margin.margin for margin in wanted]) ** 2
        times = np.maximum(self._times_as_many, 1)  # Where modelling does not help, the ordinary figures serve.
        needed = np.maximum(ordinary / times, ordinary - (times - 1) * len(self.rows))
        return max(math.ceil(needed.max()), LEAST_MEMBERS)

    def margins(self, completes: int, modelled: bool = False) -> Array:
        """Find the widest margins to expect from some completes. This is the reverse of `completes`."""
        added = (self._times_as_many - 1) * min(completes, len(self.rows)) if modelled else 0
        return np.asarray(self.widest.mean(axis=0) / np.sqrt(completes + added))

    @property
    def _times_as_many(self) -> Array:
        return np.asarray(self.narrowed.mean(axis=0) ** -2.0)

    def without_modelling(self) -> "Trial":
        return replace(self, narrowed=np.ones(self.narrowed.shape))

    def with_another(self, later: "Trial") -> "Trial":
        minutes = np.average([self.minutes, later.minutes], weights=[len(self.widest), len(later.widest)])
        widest = np.vstack([self.widest, later.widest])
        return replace(
            later, minutes=float(minutes), widest=widest, narrowed=np.vstack([self.narrowed, later.narrowed])
        )


class Fields:
    """Every design gets the same people in the same order, so that their differences are not the luck of who came."""

    def __init__(self, past: PastWave, drafts: Drafts, request: PlanRequest) -> None:
        self._past = past
        self._drafts = drafts
        self._request = request
        self._crowd = past.crowd.with_questions(drafts.kept)
        # Whether a model's predictions pay is judged apart.
        self._crowd = replace(self._crowd, predictions=self._crowd.predictions * np.nan)
        self._weights: Literal["none", "given"] = "none" if self._crowd.weight is None else "given"
        self.subgroups = [past.subgroups[tuple(wanted.where)] for wanted in request.margins]
        self.held = [
            self._held(wanted, group.members) for wanted, group in zip(request.margins, self.subgroups, strict=True)
        ]
        self._most = int(np.clip(MOST_CELLS // len(drafts.everything.design.unit), USUAL_PEOPLE, MOST_PEOPLE))

    def _held(self, wanted: WantedMargin, members: Array) -> Array:
        """Say which figures must be within one margin."""
        if members.sum() < LEAST_MEMBERS:
            cause = f"the last wave has {members.sum()} people for {wanted.who}, and a plan needs {LEAST_MEMBERS}"
            raise Invalid(cause, "margins")
        study = self._drafts.everything
        design = study.design
        share = self._past.answered[members][:, self._drafts.kept].mean(axis=0)
        is_long_list = np.array([len(q.scored) > MOST_SHARES and q.is_single_choice for q in study.questions])
        held = ((share >= LEAST_SHARE) & ~is_long_list)[design.question] & (design.importance > 0)
        if not held.any():
            raise Invalid(f"no question was answered by a quarter of the people for {wanted.who}", "margins")
        return np.asarray(held)

    def arrivals(self, size: int, repeat: int = 0) -> Array:
        """Choose who comes, by their rows. A larger field starts with the same people.

        Everyone comes once before anyone comes again. Those who do stay in one fold of the model for borrowing, which
        would otherwise predict people from their own copies.
        """
        rng = np.random.default_rng([self._request.seed, repeat])
        by_fold = np.array_split(rng.permutation(len(self._crowd)), FOLDS)
        folds = fold_of(np.arange(1, size + 1))
        rows = np.zeros(size, int)
        for fold, people in enumerate(by_fold):
            rows[folds == fold] = np.resize(people, (folds == fold).sum())
        return rows

    def _field(
        self, seconds: float | None, core: Collection[int], completes: int, repeat: int
    ) -> tuple[Interviews, Array]:
        rows = self.arrivals(int(np.clip(completes, FEWEST_PEOPLE, self._most)), repeat)
        study = self._drafts.simulated(seconds, core, len(rows))
        rng = np.random.default_rng([self._request.seed, repeat, 1])
        return Interviews(study, self._crowd[rows], rng, borrow=True), rows

    def adaptive(self, seconds: float, core: Collection[int], completes: int, repeat: int = 0) -> Trial:
        """Field a design through the service's own sampler, with borrowing."""
        field, rows = self._field(seconds, core, completes, repeat)
        return self._counting_on_modelling(self._measured(field, field.run(), rows))

    def plain(self, seconds: float | None, core: Collection[int], completes: int, repeat: int = 0) -> Trial:
        """Field a plain split questionnaire or, with no length, ask everyone everything."""
        field, rows = self._field(seconds, core, completes, repeat)
        rng = np.random.default_rng([self._request.seed, repeat, 2])
        asked = next(refielding.splits(field.study, field.eligible, rng)) if seconds else field.eligible
        trial = self._measured(field, field.as_given(asked), rows)
        return trial if seconds else self._counting_on_modelling(trial)

    def _measured(self, field: Interviews, frame: Frame, rows: Array) -> Trial:
        groups = [_numbered(group.members, frame, rows) for group in self.subgroups]
        margins = np.where(self.held, _margins(refielding.reported(frame, groups, self._weights)), 0)
        hardest = [field.study.questions[number].id for number in field.study.design.question[margins.argmax(axis=1)]]
        widest = margins.max(axis=1) * math.sqrt(len(rows))
        return Trial(self._drafts.minutes(field.asked), widest[None], hardest, frame, rows, np.ones((1, len(widest))))

    def _counting_on_modelling(self, trial: Trial) -> Trial:
        return self.with_modelling(trial)[0] if self._request.modelled else trial

    def with_modelling(self, trial: Trial) -> tuple[Trial, Array]:
        """Model each subgroup in a trial's last field.

        This also gives, for each, how many times its base the median figure is then worth.
        """
        frame = trial.frame
        narrowed = np.ones(len(self.subgroups))
        times = np.ones(len(self.subgroups))
        for place, (group, held) in enumerate(zip(self.subgroups, self.held, strict=True)):
            if not group.beside:
                continue
            columns = [_numbered(members, frame, trial.rows) for members in (group.members, *group.beside)]
            rests_on = tuple(self._drafts.kept.index(number) for number in group.rests_on)
            ordinary = refielding.reported(frame, columns[:1], self._weights)
            modelled = refielding.modelled(frame, columns, self._weights, rests_on)
            narrowed[place] = ratio(_margins(modelled)[0, held].max(), _margins(ordinary)[0, held].max(), otherwise=1)
            times[place] = np.median(ratio(ordinary.std_error[0, held], modelled.std_error[0, held], otherwise=1)) ** 2
        return replace(trial, narrowed=narrowed[None]), times


def _numbered(members: Array, frame: Frame, rows: Array) -> Array:
    """List a group's people by their numbers in a field, to which these `rows` of the crowd came in turn."""
    return np.flatnonzero(members[rows[: len(frame.counted) - 1]]) + 1


def _margins(ends: Ends) -> Array:
    """Find the margins. A figure that got too few answers for an interval could be anywhere in its range."""
    return np.asarray(np.nan_to_num((ends.high - ends.low) / 2, nan=0.5))
