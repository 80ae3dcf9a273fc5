"""Survey weights: people's own, raked to margins and trimmed."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fieldwise.analysis.disclosure import too_few
from fieldwise.analysis.filters import Variables
from fieldwise.analysis.schemas import MarginRow, Weighting, WeightsReport, WeightsRequest
from fieldwise.errors import Invalid, listed, quoted
from fieldwise.records.frame import Frame
from fieldwise.stats import weighting
from fieldwise.stats.arrays import Array
from fieldwise.values import as_number

MARGINS_MET = 1e-4
# A smaller gap from a margin than this share would print as 0.0 points, so it gets no note.
GAP_OF_NOTE = 0.0005

Margins = dict[str, dict[str, float]]


@dataclass
class SurveyWeights:
    weight: Array  # This is indexed by person. Someone with 0 is left out.
    report: Weighting | None = None
    calibration: weighting.Calibration | None = None
    notes: list[str] = field(default_factory=list)


def resolved(frame: Frame, request: WeightsRequest) -> WeightsRequest:
    """Return the request with its `weights` settled as raked, given or None."""
    kind = request.weights
    if request.margin and kind in ("given", "none"):
        raise Invalid(f"margins are for raking; remove them, or weights={kind}", "margin")
    if request.margin or (kind == "auto" and frame.study.definition.population):
        kind = "raked"
    elif kind == "auto" and not np.isnan(frame.weight[frame.respondent]).all():
        kind = "given"
    elif kind in ("auto", "none"):
        kind = None
    return request.model_copy(update={"weights": kind})


def left_unweighted(frame: Frame, request: WeightsRequest) -> list[str]:
    """Write a note if respondents came with survey weights, and the request has not said whether to use them."""
    if request.weights or request.margin or np.isnan(frame.weight[frame.respondent]).all():
        return []
    return ["These figures are not weighted, though respondents have survey weights. To use them, set weights to auto."]


def usual(variables: Variables) -> tuple[Literal["auto", "none"], list[str]]:
    """Choose weights for a view that has not chosen any: the study's own, or else none, with a note that says why.

    Early in a field nobody has some of the population's values yet, and a page must still show something.
    """
    try:
        weights_for(variables, WeightsRequest(weights="auto"))
    except Invalid as error:
        return "none", [f"These figures are not weighted, since {error.message}."]
    return "auto", []


def weights_for(variables: Variables, request: WeightsRequest) -> SurveyWeights:
    request = resolved(variables.frame, request)
    if request.weights == "given":
        return _given(variables, request.trim)
    if request.weights:
        return _raked(variables, _margins(variables, request.margin), request.trim)
    if request.trim:
        raise Invalid("there are no weights to trim; add weights=raked or weights=given", "trim")
    return SurveyWeights(variables.frame.counted * 1.0)


def report(variables: Variables, request: WeightsRequest) -> WeightsReport:
    """Set the targets against what was achieved. Without raking, the targets are the study's population, if any."""
    weights = weights_for(variables, request)
    frame = variables.frame
    request = resolved(frame, request)
    side = (weights.weight > 0) & ~frame.uploaded
    weight = weights.weight[side]
    is_raked = request.weights == "raked"
    has_own = not np.isnan(frame.weight[side]).all()
    rows = []
    margins = _margins(variables, request.margin) if is_raked or frame.study.definition.population else {}
    for name, shares in margins.items() if side.any() else ():
        variable = variables.named(name, "margin")
        lacking = _levels(variables, name, shares)[side] == len(shares)
        left = 1 - weight[lacking].sum() / weight.sum()
        targets = {value: share / sum(shares.values()) * left for value, share in shares.items()}
        held = {value: variable.codes[side] == variable.levels.get(value, -2) for value in targets}
        rare = [value for value in targets if too_few(held[value].sum(), variables.least)]
        for value in (value for value in targets if value not in rare):
            rows.append(
                _margin_row(name, value, frame.study.label_of(name, value), targets[value], held[value], weight)
            )
        if rare:
            label = f"values that under {variables.least} people have"
            has = np.any([held[v] for v in rare], axis=0)
            rows.append(_margin_row(name, None, label, sum(targets[value] for value in rare), has, weight))
        if lacking.any():
            label = "another value, or none" if (variable.codes[side][lacking] >= 0).any() else "no value"
            rows.append(_margin_row(name, None, label, 1 - left, lacking, weight))
    steps = []
    if has_own and (is_raked or request.weights == "given"):
        steps.append("each respondent's own weight")
    if is_raked:
        steps.append(f"raking to {', '.join(margins)}")
    if request.trim:
        steps.append(f"trimming at {request.trim:g} times the mean")
    summary = weights.report or _report(weight)
    return WeightsReport(
        **dict(summary),
        respondents=len(weight),
        design_effect=len(weight) / summary.effective_base if len(weight) else 1,
        smallest_weight=weight.min(initial=summary.largest_weight),
        steps=steps,
        notes=weights.notes,
        margins=rows,
    )


def _margin_row(name: str, value: str | None, label: str, target: float, has: Array, weight: Array) -> MarginRow:
    achieved = weight[has].sum() / weight.sum()
    return MarginRow(
        variable=name, value=value, label=label, target=target, n=has.sum(), unweighted=has.mean(), achieved=achieved
    )


def _sides(variables: Variables) -> tuple[Array, Array]:
    """Say who are respondents, and who are uploaded people. The two are weighted apart."""
    frame = variables.frame
    counted = frame.counted & (frame.weight != 0)
    return counted & ~frame.uploaded, counted & frame.uploaded


def _given(variables: Variables, trim: float | None) -> SurveyWeights:
    respondents, uploaded = _sides(variables)
    given = variables.frame.weight
    answered = np.zeros(len(given), bool)
    for column in variables.frame.columns.values():
        answered[column.person[column.answered]] = True
    if missing := np.isnan(given[answered]).sum():
        raise Invalid(
            f"some respondents have no weight ({missing:,}); upload their weights, or rake instead", "weights"
        )
    weight = np.zeros(len(given))
    for side in (respondents & ~np.isnan(given), uploaded):
        if side.any() and not np.isnan(given[side]).any():  # An upload without weights stands for nobody.
            weight[side] = weighting.trimmed(given[side], trim)
    return SurveyWeights(weight, _report(weight[respondents]))


def _margins(variables: Variables, given: list[str]) -> Margins:
    """Read the margins that a request gives, or else take those of the study's population."""
    margins: Margins = {}
    for margin in given:
        level, _, text = margin.rpartition("=")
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


def _raked(variables: Variables, margins: Margins, trim: float | None) -> SurveyWeights:
    respondents, uploaded = _sides(variables)
    if not respondents.any():
        return SurveyWeights(uploaded * 1.0)
    weight = np.zeros(len(respondents))
    weight[respondents], levels, gap = _rake(variables, respondents, margins, trim)
    calibration = weighting.Calibration(weight.copy(), levels) if gap < MARGINS_MET else None
    if uploaded.any() and calibration:  # The pool must stand for the same population as the respondents do.
        try:
            pool_weight, _, their_gap = _rake(variables, uploaded, margins, trim)
        except Invalid:
            their_gap = np.inf
        # Margins alone cannot weight a pool for whatever the respondents' own weights allow for.
        weighed = [not np.isnan(variables.frame.weight[side]).all() for side in (respondents, uploaded)]
        if their_gap < MARGINS_MET and weighed[0] == weighed[1]:
            weight[uploaded] = pool_weight
    notes = _strays(variables, respondents, margins)
    if gap >= GAP_OF_NOTE:
        notes.append(f"Trimming keeps the weights from meeting the margins, by up to {100 * gap:.1f} points.")
    return SurveyWeights(weight, _report(weight[respondents], gap), calibration, notes)


def _levels(variables: Variables, name: str, shares: dict[str, float]) -> Array:
    """Find each person's place among a margin's values. Any other value, or none, has the place after them."""
    variable = variables.named(name, "margin")
    wanted = {level: place for place, level in enumerate(shares)}
    return np.asarray(np.array([wanted.get(level, len(shares)) for level in (*variable.levels, "")])[variable.codes])


def _strays(variables: Variables, side: Array, margins: Margins) -> list[str]:
    """Write notes on the respondents whose value has no share in its margin. A rare value is not named."""
    notes = []
    for name, shares in margins.items():
        holders = variables.holders(name, side, "margin")
        levels = variables.named(name, "margin").levels
        strays = {level: holders[code] for level, code in levels.items() if level not in shares and holders[code]}
        if strays:
            labels = (
                variables.frame.study.label_of(name, level) for level, n in strays.items() if n >= variables.least
            )
            named = listed([quoted(label) for label in labels])
            notes.append(
                f"Respondents whose {name} has no share in the margins{f' ({named})' if named else ''}: "
                f"{sum(strays.values()):,}. Like those with no value, they keep the share that they have."
            )
    return notes


def _rake(variables: Variables, side: Array, margins: Margins, trim: float | None) -> tuple[Array, list[Array], float]:
    """Rake one side, and return its weights, everyone's level in each margin, and the largest share still missed.

    Raking starts from people's own weights, and from the mean of those for anyone who has none. People who have none of
    a margin's values keep the share that they have. `weighting.rake` has the method.
    """
    given = variables.frame.weight[side]
    start = np.where(np.isnan(given), 1 if np.isnan(given).all() else np.nanmean(given), given)
    levels = []
    targets = []
    for name, shares in margins.items():
        place = _levels(variables, name, shares)
        totals = np.bincount(place[side], start, len(shares) + 1)
        if not totals[:-1].all():
            empty = variables.frame.study.label_of(name, list(shares)[totals[:-1].argmin()])
            raise Invalid(f"no respondent has {quoted(empty)} for {name}; check its spelling, or wait", "margin")
        codes = variables.named(name, "margin").codes[side]
        strays = codes[(codes >= 0) & (place[side] == len(shares))]
        if 2 * len(strays) > len(codes):  # The margin is then at fault, and not a few respondents.
            example = variables.describe(name, int(np.bincount(strays).argmax()))
            raise Invalid(f"most respondents have a {name} with no share, such as {example}; give it one", "margin")
        lacking = totals[-1] / totals.sum()
        target = np.array(list(shares.values()))
        levels.append(np.where(side, place, 0))
        targets.append(np.append(target / target.sum() * (1 - lacking), lacking))
    weight, gap = weighting.rake([level[side] for level in levels], targets, trim, start)
    if gap >= MARGINS_MET and not trim:
        raise Invalid("no weights meet all of these margins at once; drop an attribute, or set trim", "margin")
    return weight, levels, gap


def _report(weights: Array, gap: float | None = None) -> Weighting:
    base = weights.sum() ** 2 / (weights**2).sum() if weights.any() else 0
    return Weighting(effective_base=base, largest_weight=weights.max(initial=0), largest_gap=gap and round(gap, 6))
