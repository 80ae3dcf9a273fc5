"""Survey weights: people's own, raked to margins and trimmed."""

from dataclasses import dataclass

import numpy as np

from fieldwise.analysis.attributes import Attributes
from fieldwise.analysis.schemas import Selection, Weighting
from fieldwise.errors import Invalid, quoted
from fieldwise.stats import weighting
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number

MARGINS_MET = 1e-4

Margins = dict[str, dict[str, float]]


@dataclass
class Weights:
    weight: Array  # by person; someone with 0 is left out
    report: Weighting | None = None
    calibration: weighting.Calibration | None = None


def weights_for(attributes: Attributes, request: Selection) -> Weights:
    if request.margin and request.weights == "given":
        raise Invalid("margin: margins are for raking; remove them, or weights=given")
    if request.weights == "given":
        return _given(attributes, request.trim)
    if request.weights or request.margin:
        return _raked(attributes, _margins(attributes, request.margin), request.trim)
    if request.trim:
        raise Invalid("trim: there are no weights to trim; add weights=raked or weights=given")
    return Weights(attributes.snapshot.counted * 1.0)


def _sides(attributes: Attributes) -> tuple[Array, Array]:
    """Respondents, and uploaded people."""
    snapshot = attributes.snapshot
    counted = snapshot.counted & (snapshot.weight != 0)
    return counted & ~snapshot.uploaded, counted & snapshot.uploaded


def _given(attributes: Attributes, trim: float | None) -> Weights:
    (respondents, uploaded), given = _sides(attributes), attributes.snapshot.weight
    answered = np.zeros(len(given), bool)
    for column in attributes.snapshot.columns.values():
        answered[column.person[~np.isnan(column.y)]] = True
    if missing := np.isnan(given[answered]).sum():
        raise Invalid(f"weights: {missing:,} respondents have no weight; upload their weights, or rake instead")
    weight = np.zeros(len(given))
    for side in (respondents & ~np.isnan(given), uploaded):
        if side.any() and not np.isnan(given[side]).any():  # an upload without weights stands for nobody
            weight[side] = weighting.trimmed(given[side], trim)
    return Weights(weight, _report(weight[respondents]))


def _margins(attributes: Attributes, given: list[str]) -> Margins:
    margins: Margins = {}
    for each in given:
        level, _, text = each.rpartition("=")
        share = as_number(text.strip())
        if not level or share is None or not 0 < share <= 1e12:
            raise Invalid("margin: write it as ATTRIBUTE:VALUE=SHARE, such as region:South=0.4")
        name, value = attributes.split(level, "margin")
        if attributes.least > 1 and attributes.holders_of(name, value) < attributes.least:
            raise Invalid(f"margin: under {attributes.least} respondents have {quoted(value)} for {name}")
        if margins.setdefault(name, {}).setdefault(value, share) != share:
            raise Invalid(f"margin: {quoted(level)} is given two shares; keep one")
    if not (margins := margins or attributes.reader.study.definition.population):
        raise Invalid("weights: there are no margins; set the study's population, or add margin=region:South=0.4")
    return margins


def _raked(attributes: Attributes, margins: Margins, trim: float | None) -> Weights:
    respondents, uploaded = _sides(attributes)
    if not respondents.any():
        return Weights(uploaded * 1.0)
    weight = np.zeros(len(respondents))
    weight[respondents], levels, gap = _rake(attributes, respondents, margins, trim)
    calibration = weighting.Calibration(weight.copy(), levels) if gap < MARGINS_MET else None
    if uploaded.any() and calibration:  # the pool must stand for the same population as the respondents do
        try:
            theirs, _, their_gap = _rake(attributes, uploaded, margins, trim)
        except Invalid:
            their_gap = np.inf
        # Margins alone cannot weight a pool for whatever the respondents' own weights allow for.
        weighed = [not np.isnan(attributes.snapshot.weight[side]).all() for side in (respondents, uploaded)]
        if their_gap < MARGINS_MET and weighed[0] == weighed[1]:
            weight[uploaded] = theirs
    return Weights(weight, _report(weight[respondents], gap), calibration)


def _rake(
    attributes: Attributes, side: Array, margins: Margins, trim: float | None
) -> tuple[Array, list[Array], float]:
    """The side's weights, everyone's level in each margin, and the largest share that is still missed.

    It starts from people's own weights, and from their mean for anyone who has none. People who lack an attribute keep
    the share that they have.
    """
    own = attributes.snapshot.weight[side]
    start = np.where(np.isnan(own), 1 if np.isnan(own).all() else np.nanmean(own), own)
    levels, targets = [], []
    for name, shares in margins.items():
        attribute, wanted = attributes.named(name, "margin"), {level: place for place, level in enumerate(shares)}
        place = np.array([*(wanted.get(level, -1) for level in attribute.levels), len(shares)])[attribute.codes]
        if (place[side] < 0).any():
            stray = attributes.describe(name, attribute.codes[side & (place < 0)][0])
            raise Invalid(f"margin: some respondents have {stray} for {name}; give it a share too")
        totals = np.bincount(place[side], start, len(shares) + 1)
        if not totals[:-1].all():
            empty = list(shares)[totals[:-1].argmin()]
            raise Invalid(f"margin: no respondent has {quoted(empty)} for {name}; check its spelling, or wait")
        lacking, target = totals[-1] / totals.sum(), np.array(list(shares.values()))
        levels.append(np.where(side, place, 0))
        targets.append(np.append(target / target.sum() * (1 - lacking), lacking))
    weight, gap = weighting.rake([each[side] for each in levels], targets, trim, start)
    if gap >= MARGINS_MET and not trim:
        raise Invalid("margin: no weights meet all of these margins at once; drop an attribute, or set trim")
    return weight, levels, gap


def _report(weights: Array, gap: float | None = None) -> Weighting:
    base = weights.sum() ** 2 / (weights**2).sum() if weights.any() else 0
    return Weighting(effective_base=base, largest_weight=weights.max(initial=0), largest_gap=gap and round(gap, 6))
