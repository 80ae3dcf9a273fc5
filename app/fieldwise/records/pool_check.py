"""Check an uploaded pool against the respondents. One that differed would move every estimate."""

from dataclasses import dataclass

import numpy as np

from fieldwise.records.tallies import BUCKETS, Sums, Tallies, centred
from fieldwise.stats.arrays import Array
from fieldwise.stats.moments import Sample
from fieldwise.stats.pools import mean_differs, share_differs
from fieldwise.studies.schemas import SUPPLIED
from fieldwise.studies.study import Study

LEVEL = 0.002  # for each family of tests at each look; a study is looked at many times


@dataclass(frozen=True)
class PoolVerdict:
    usable: Array  # for each unit
    reason: str | None = None


def check_upload(study: Study, tallies: Tallies, predicted: Sample, uploaded: Sample) -> PoolVerdict:
    """`predicted` and `uploaded` are the predictions for respondents and for uploaded people."""
    live, upload = tallies["people:respondent"], tallies["people:upload"]
    everywhere = np.ones(len(study.units), bool)
    if not live["n"] or not upload["n"]:
        return PoolVerdict(everywhere)
    difference = _profile_difference(study, live, upload) or _attribute_difference(study, live, upload)
    if difference:
        return PoolVerdict(~everywhere, f"The uploaded pool is left out: {difference}.")

    ours, theirs = (_counts(sums, [f"ineligible:{u}" for u in range(len(everywhere))]) for sums in (live, upload))
    unsaid = (ours > 0) & (theirs == 0) & (upload["stated"] < upload["n"])
    unsaid |= share_differs(ours, live["n"] + 0 * ours, theirs, upload["n"] + 0 * ours) < LEVEL / len(ours)
    compared = ~unsaid[study.design.unit] & (uploaded.n > 0)
    p = np.where(compared, mean_differs(predicted, uploaded), 1)
    if p.min() < LEVEL / max(compared.sum(), 1):
        name = study.questions[study.design.question[p.argmin()]].id
        return PoolVerdict(
            ~everywhere, f"The uploaded pool is left out: its predictions differ from the respondents' on {name}."
        )
    if unsaid.any():
        names = ", ".join(study.units[unit].id for unit in np.flatnonzero(unsaid)[:10])
        reason = f"The uploaded pool is left out of {names}, where it does not say who is ineligible."
        return PoolVerdict(~unsaid, reason)
    return PoolVerdict(everywhere)


def _counts(sums: Sums, names: list[str]) -> Array:
    return np.array([sums.get(name, 0) for name in names], float)


def _profile_difference(study: Study, live: Sums, upload: Sums) -> str | None:
    """A model that is told more about one side predicts it differently."""
    if not study.predictor or study.predictor.model == SUPPLIED:
        return None
    names = [f"has:{name}" for name in study.definition.attributes]
    names += ["history"] * (study.predictor.history_size != 0)
    ours, theirs = _counts(live, names), _counts(upload, names)
    differs = share_differs(ours, live["n"] + 0 * ours, theirs, upload["n"] + 0 * ours) < LEVEL / max(len(names), 1)
    differs |= np.abs(ours / live["n"] - theirs / upload["n"]) == 1
    if not differs.any():
        return None
    first = differs.argmax()
    shares = f"{theirs[first] / upload['n']:.0%} of it and {ours[first] / live['n']:.0%} of the respondents"
    return f"its kind of profile differs, since {names[first].removeprefix('has:')} is given for {shares}"


def _attribute_difference(study: Study, live: Sums, upload: Sums) -> str | None:
    p_values = {}
    for name in study.definition.attributes:
        if live[f"has:{name}"] and upload[f"has:{name}"]:
            ours, theirs = (_counts(sums, [f"{b}:{name}" for b in range(BUCKETS)]) for sums in (live, upload))
            shares = share_differs(ours, ours.sum(), theirs, theirs.sum())[ours + theirs > 0]
            means = mean_differs(
                *(Sample(*map(np.asarray, centred(s, f"number:{name}", one=1000))) for s in (live, upload))
            )
            p_values[name] = min(float(shares.min()) * len(shares), float(means))
    differing = [name for name in sorted(p_values, key=p_values.__getitem__) if p_values[name] < LEVEL / len(p_values)]
    return f"it differs from the respondents in {', '.join(differing[:3])}" if differing else None
