"""Survey weights: people's own, raked to margins and trimmed."""

from dataclasses import dataclass

import numpy as np

from fieldwise.analysis.disclosure import too_few
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.schemas import MarginRow, Weighting, WeightsReport, WeightsRequest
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


def weights_for(variables: Variables, request: WeightsRequest) -> Weights:
    if request.margin and request.weights == "given":
        raise Invalid("margins are for raking; remove them, or weights=given", "margin")
    if request.weights == "given":
        return _given(variables, request.trim)
    if request.weights or request.margin:
        return _raked(variables, _margins(variables, request.margin), request.trim)
    if request.trim:
        raise Invalid("there are no weights to trim; add weights=raked or weights=given", "trim")
    return Weights(variables.frame.counted * 1.0)


def report(variables: Variables, request: WeightsRequest) -> WeightsReport:
    """Targets against what was achieved. Without raking, the targets are the study's population, if it has one."""
    weights, frame = weights_for(variables, request), variables.frame
    side = (weights.weight > 0) & ~frame.uploaded
    weight, is_raked = weights.weight[side], bool(request.margin) or request.weights == "raked"
    has_own, rows = not np.isnan(frame.weight[side]).all(), []
    margins = _margins(variables, request.margin) if is_raked or frame.study.definition.population else {}
    for name, shares in margins.items() if side.any() else ():
        variable = variables.named(name, "margin")
        lacking = variable.codes[side] < 0
        left = 1 - weight[lacking].sum() / weight.sum()
        targets = {value: share / sum(shares.values()) * left for value, share in shares.items()}
        held = {value: variable.codes[side] == variable.levels.get(value, -2) for value in targets}
        rare = [value for value in targets if too_few(held[value].sum(), variables.least)]
        for value in (value for value in targets if value not in rare):
            rows.append(
                _margin_row(name, value, frame.study.label_of(name, value), targets[value], held[value], weight)
            )
        if rare:
            label, has = f"values that under {variables.least} people have", np.any([held[v] for v in rare], axis=0)
            rows.append(_margin_row(name, None, label, sum(targets[value] for value in rare), has, weight))
        if lacking.any():
            rows.append(_margin_row(name, None, "no value", 1 - left, lacking, weight))
    steps = ["each respondent's own weight"] * (has_own and (is_raked or request.weights == "given"))
    steps += [f"raking to {', '.join(margins)}"] * is_raked
    steps += [f"trimming at {request.trim:g} times the mean"] if request.trim else []
    summary = weights.report or _report(weight)
    return WeightsReport(
        **dict(summary),
        respondents=len(weight),
        design_effect=len(weight) / summary.effective_base if len(weight) else 1,
        smallest_weight=weight.min(initial=summary.largest_weight),
        steps=steps,
        margins=rows,
    )


def _margin_row(name: str, value: str | None, label: str, target: float, has: Array, weight: Array) -> MarginRow:
    achieved = weight[has].sum() / weight.sum()
    return MarginRow(
        variable=name, value=value, label=label, target=target, n=has.sum(), unweighted=has.mean(), achieved=achieved
    )


def _sides(variables: Variables) -> tuple[Array, Array]:
    """Respondents, and uploaded people."""
    frame = variables.frame
    counted = frame.counted & (frame.weight != 0)
    return counted & ~frame.uploaded, counted & frame.uploaded


def _given(variables: Variables, trim: float | None) -> Weights:
    (respondents, uploaded), given = _sides(variables), variables.frame.weight
    answered = np.zeros(len(given), bool)
    for column in variables.frame.columns.values():
        answered[column.person[column.answered]] = True
    if missing := np.isnan(given[answered]).sum():
        raise Invalid(f"{missing:,} respondents have no weight; upload their weights, or rake instead", "weights")
    weight = np.zeros(len(given))
    for side in (respondents & ~np.isnan(given), uploaded):
        if side.any() and not np.isnan(given[side]).any():  # an upload without weights stands for nobody
            weight[side] = weighting.trimmed(given[side], trim)
    return Weights(weight, _report(weight[respondents]))


def _margins(variables: Variables, given: list[str]) -> Margins:
    margins: Margins = {}
    for each in given:
        level, _, text = each.rpartition("=")
        share = as_number(text.strip())
        if not level or share is None or not 0 < share <= 1e12:
            raise Invalid("write it as ATTRIBUTE:VALUE=SHARE, such as region:South=0.4", "margin")
        name, value = variables.split(level, "margin")
        if variables.least > 1 and variables.holders_of(name, value) < variables.least:
            raise Invalid(f"under {variables.least} respondents have {quoted(value)} for {name}", "margin")
        if margins.setdefault(name, {}).setdefault(value, share) != share:
            raise Invalid(f"{quoted(level)} is given two shares; keep one", "margin")
    study = variables.frame.study
    margins = margins or {
        name: {study.value_of(name, value): share for value, share in shares.items()}
        for name, shares in study.definition.population.items()
    }
    if not margins:
        raise Invalid("there are no margins; set the study's population, or add margin=region:South=0.4", "weights")
    return margins


def _raked(variables: Variables, margins: Margins, trim: float | None) -> Weights:
    respondents, uploaded = _sides(variables)
    if not respondents.any():
        return Weights(uploaded * 1.0)
    weight = np.zeros(len(respondents))
    weight[respondents], levels, gap = _rake(variables, respondents, margins, trim)
    calibration = weighting.Calibration(weight.copy(), levels) if gap < MARGINS_MET else None
    if uploaded.any() and calibration:  # the pool must stand for the same population as the respondents do
        try:
            theirs, _, their_gap = _rake(variables, uploaded, margins, trim)
        except Invalid:
            their_gap = np.inf
        # Margins alone cannot weight a pool for whatever the respondents' own weights allow for.
        weighed = [not np.isnan(variables.frame.weight[side]).all() for side in (respondents, uploaded)]
        if their_gap < MARGINS_MET and weighed[0] == weighed[1]:
            weight[uploaded] = theirs
    return Weights(weight, _report(weight[respondents], gap), calibration)


def _rake(variables: Variables, side: Array, margins: Margins, trim: float | None) -> tuple[Array, list[Array], float]:
    """The side's weights, everyone's level in each margin, and the largest share that is still missed.

    It starts from people's own weights, and from their mean for anyone who has none. People who lack an attribute keep
    the share that they have.
    """
    own = variables.frame.weight[side]
    start = np.where(np.isnan(own), 1 if np.isnan(own).all() else np.nanmean(own), own)
    levels, targets = [], []
    for name, shares in margins.items():
        variable, wanted = variables.named(name, "margin"), {level: place for place, level in enumerate(shares)}
        place = np.array([*(wanted.get(level, -1) for level in variable.levels), len(shares)])[variable.codes]
        if (place[side] < 0).any():
            stray = variables.describe(name, variable.codes[side & (place < 0)][0])
            raise Invalid(
                f"some respondents have {stray} for {name}; give it a share too, or correct or exclude them",
                "margin",
            )
        totals = np.bincount(place[side], start, len(shares) + 1)
        if not totals[:-1].all():
            empty = list(shares)[totals[:-1].argmin()]
            raise Invalid(f"no respondent has {quoted(empty)} for {name}; check its spelling, or wait", "margin")
        lacking, target = totals[-1] / totals.sum(), np.array(list(shares.values()))
        levels.append(np.where(side, place, 0))
        targets.append(np.append(target / target.sum() * (1 - lacking), lacking))
    weight, gap = weighting.rake([each[side] for each in levels], targets, trim, start)
    if gap >= MARGINS_MET and not trim:
        raise Invalid("no weights meet all of these margins at once; drop an attribute, or set trim", "margin")
    return weight, levels, gap


def _report(weights: Array, gap: float | None = None) -> Weighting:
    base = weights.sum() ** 2 / (weights**2).sum() if weights.any() else 0
    return Weighting(effective_base=base, largest_weight=weights.max(initial=0), largest_gap=gap and round(gap, 6))
