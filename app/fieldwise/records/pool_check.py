"""Check an uploaded pool against the respondents. One that differed would move every estimate."""

from dataclasses import dataclass

import numpy as np

from fieldwise.records.contributions import BUCKETS, THOUSANDTHS
from fieldwise.records.tallies import PeopleTally, Tallies
from fieldwise.stats.arrays import Array
from fieldwise.stats.moments import Sample, Sums
from fieldwise.stats.pools import mean_differs, share_differs
from fieldwise.studies.definitions import SUPPLIED
from fieldwise.studies.study import Study

# This is the level for each family of tests at each look. It is low because a study is looked at many times.
LEVEL = 0.002


@dataclass(frozen=True)
class PoolVerdict:
    usable: Array  # For each unit, this says whether the uploaded pool may be used.
    reason: str | None = None


def check_upload(study: Study, tallies: Tallies, predicted: Sample, uploaded: Sample) -> PoolVerdict:
    """Test whether the uploaded people are like the respondents, in profile, eligibility and predictions.

    `predicted` and `uploaded` are the predictions for the two sides. Each family of tests has Bonferroni's correction.
    """
    live = tallies.people("respondent")
    upload = tallies.people("upload")
    everywhere = np.ones(len(study.units), bool)
    if upload.n and study.queue and study.definition.model_sees:
        return PoolVerdict(~everywhere, "The uploaded pool is left out: it has no opening answers for model_sees.")
    if not live.n or not upload.n:
        return PoolVerdict(everywhere)
    difference = _profile_difference(study, live, upload) or _attribute_difference(study, live, upload)
    if difference:
        return PoolVerdict(~everywhere, f"The uploaded pool is left out: {difference}.")

    among_live = _counts(live.ineligible, len(everywhere))
    among_uploaded = _counts(upload.ineligible, len(everywhere))
    unsaid = (among_live > 0) & (among_uploaded == 0) & (upload.stated < upload.n)
    for number in study.pooled if study.definition.experiments and study.queue else ():  # An upload has no arms.
        unsaid[study.unit_of[number]] |= study.skip_logic.has_arms_in_prompt(number)
    unsaid |= share_differs(among_live, np.array(live.n), among_uploaded, np.array(upload.n)) < LEVEL / len(among_live)
    compared = ~unsaid[study.design.unit] & (uploaded.n > 0)
    p = np.where(compared, mean_differs(predicted, uploaded), 1)
    if p.min() < LEVEL / max(compared.sum(), 1):
        name = study.questions[study.design.question[p.argmin()]].id
        return PoolVerdict(
            ~everywhere, f"The uploaded pool is left out: its predictions differ from the respondents' on {name}."
        )
    if unsaid.any():
        names = ", ".join(study.units[unit].id for unit in np.flatnonzero(unsaid)[:10])
        reason = f"The uploaded pool is left out of {names}, where it does not say who is ineligible or in which arm."
        return PoolVerdict(~unsaid, reason)
    return PoolVerdict(everywhere)


def _counts(counts: dict[int, int], size: int) -> Array:
    return np.array([counts.get(number, 0) for number in range(size)], float)


def _profile_difference(study: Study, live: PeopleTally, upload: PeopleTally) -> str | None:
    """Say how the two sides' profiles differ, since a model that is told more about one predicts it differently."""
    if not study.predictor or study.predictor.model == SUPPLIED:
        return None
    parts = [(name, live.attribute(name).n, upload.attribute(name).n) for name in study.definition.attributes]
    if study.predictor.history_size != 0:
        parts.append(("history", live.history, upload.history))
    for name, among_live, among_uploaded in parts:
        all_or_none = abs(among_live / live.n - among_uploaded / upload.n) == 1
        counts = np.array([among_live, live.n, among_uploaded, upload.n], float)
        if all_or_none or share_differs(*counts) < LEVEL / len(parts):
            shares = f"{among_uploaded / upload.n:.0%} of it and {among_live / live.n:.0%} of the respondents"
            return f"its kind of profile differs, since {name} is given for {shares}"
    return None


def _attribute_difference(study: Study, live: PeopleTally, upload: PeopleTally) -> str | None:
    """Name the attributes whose shares or means differ between the two sides, if any do."""
    p_values = {}
    for name in study.definition.attributes:
        sides = live.attribute(name), upload.attribute(name)
        if all(side.n for side in sides):
            among_live, among_uploaded = (_counts(side.buckets, BUCKETS) for side in sides)
            shares = share_differs(among_live, among_live.sum(), among_uploaded, among_uploaded.sum())[
                among_live + among_uploaded > 0
            ]
            means = mean_differs(
                *(Sample.from_sums(Sums(*np.array(side.numbers.at(0, THOUSANDTHS)))) for side in sides)
            )
            p_values[name] = min(float(shares.min()) * len(shares), float(means))
    differing = [name for name in sorted(p_values, key=p_values.__getitem__) if p_values[name] < LEVEL / len(p_values)]
    return f"it differs from the respondents in {', '.join(differing[:3])}" if differing else None
