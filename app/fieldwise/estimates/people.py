"""The people behind an estimate: who is selected, their groups, and their weights."""

from functools import cached_property

import numpy as np

from fieldwise.errors import Invalid, quoted
from fieldwise.estimates.rows import Item
from fieldwise.estimates.schemas import Selection, Weighting
from fieldwise.records.snapshot import Attribute, Column, Snapshot
from fieldwise.records.store import View
from fieldwise.records.summary import Summary
from fieldwise.stats import weighting
from fieldwise.stats.arrays import Array
from fieldwise.stats.cases import Cases
from fieldwise.values import as_number

MOST_GROUPS = 200
MARGINS_MET = 1e-4


class People:
    """Arrays are indexed by person. Someone with a weight of 0 is left out."""

    def __init__(self, view: View, snapshot: Snapshot, request: Selection) -> None:
        self.view, self.snapshot = view, snapshot
        self.weight = snapshot.counted * 1.0
        self.weighting: Weighting | None = None
        self.calibration: weighting.Calibration | None = None
        if request.margin and request.weights == "given":
            raise Invalid("margin: margins are for raking; remove them, or weights=given")
        if request.weights == "given":
            self._take_weights(request.trim)
        elif request.weights or request.margin:
            self._rake(self._margins(request.margin), request.trim)
        elif request.trim:
            raise Invalid("trim: there are no weights to trim; add weights=raked or weights=given")

    def attribute(self, name: str, field: str) -> Attribute:
        if name not in self.view.study.definition.attributes:
            known = ", ".join(self.view.study.definition.attributes) or "none"
            raise Invalid(f"{field}: the study has no attribute {quoted(name)}; it has {quoted(known)}")
        return self.snapshot.attribute(self.view, name)

    def _split(self, text: str, field: str) -> tuple[str, str]:
        """Either side may hold a colon, so the declared names decide where it splits."""
        names = [name for name in self.view.study.definition.attributes if text.startswith(f"{name}:")]
        name = max(names, key=len, default=text.partition(":")[0])
        self.attribute(name, field)
        if not text[len(name) + 1 :].strip():
            raise Invalid(f"{field}: write it as ATTRIBUTE:VALUE, such as region:South")
        return name, text[len(name) + 1 :].strip()

    def matching(self, filters: list[str], field: str = "where") -> Array:
        """Any of the values given for one attribute, and all of the attributes."""
        allowed: dict[str, Array] = {}
        for name, value in (self._split(each, field) for each in filters):
            levels = self.attribute(name, field).levels
            fits = allowed.setdefault(name, np.zeros(len(levels) + 1, bool))  # the last is for people with none
            if value in levels:
                fits[levels[value]] = True
            else:
                low, dots, high = value.partition("..")
                ends = (as_number(low or "-1e300"), as_number(high or "1e300")) if dots else (as_number(value),) * 2
                numbers = np.array([as_number(level) for level in levels], float)
                fits[:-1] |= (np.array(ends[0], float) <= numbers) & (numbers <= np.array(ends[1], float))
        keep = self.weight > 0
        for name, fits in allowed.items():
            keep &= fits[self.attribute(name, field).codes]
        return keep

    def groups(self, name: str, keep: Array, field: str = "by") -> tuple[list[str], Array]:
        """The levels that the respondents kept have, in order, and each person's place among them or else -1."""
        attribute = self.attribute(name, field)
        present = np.bincount(attribute.codes[keep & ~self.snapshot.uploaded] + 1, minlength=len(attribute.levels) + 1)[
            1:
        ]
        if np.count_nonzero(present) > MOST_GROUPS:
            raise Invalid(f"{field}: {quoted(name)} has over {MOST_GROUPS} values; use ranges, as in where=age:18..34")
        names = sorted((level for level, code in attribute.levels.items() if present[code]), key=_in_order)
        places = np.full(len(attribute.levels) + 1, -1)
        places[[attribute.levels[level] for level in names]] = range(len(names))
        return names, np.where(keep, places[attribute.codes], -1)

    @cached_property
    def _uploads_usable(self) -> Array:
        return Summary(self.view.study, self.view.tallies).moments()[1].usable

    def column(self, question: int, keep: Array) -> Column:
        column = self.snapshot.columns[question]
        rows = keep[column.person]
        if self.view.tallies["people:upload"]["n"] and not self._uploads_usable[self.view.study.unit_of[question]]:
            rows &= ~self.snapshot.uploaded[column.person]
        return column if rows.all() else column.where(rows)

    def cases(self, item: Item, group: Array, keep: Array) -> Cases:
        column = self.column(item.number, keep)
        values = item.on_unit_scale(column.y), item.on_unit_scale(column.f, column.distribution)
        return Cases(column.person, group[column.person], self.weight[column.person], column.asked, *values)

    def _sides(self) -> tuple[Array, Array]:
        counted, uploaded = self.snapshot.counted, self.snapshot.uploaded
        return counted & ~uploaded, counted & uploaded

    def _take_weights(self, trim: float | None) -> None:
        (respondents, uploaded), given = self._sides(), self.snapshot.weight
        asked = np.zeros(len(given), bool)
        for column in self.snapshot.columns.values():
            asked[column.person[~np.isnan(column.y)]] = True
        if missing := np.isnan(given[asked]).sum():
            raise Invalid(f"weights: {missing:,} respondents have no weight; upload their weights, or rake instead")
        self.weight = np.zeros(len(given))
        for side in (respondents & ~np.isnan(given), uploaded):
            if side.any() and not np.isnan(given[side]).any():  # an upload without weights stands for nobody
                self.weight[side] = weighting.trimmed(given[side], trim)
        self._describe(respondents)

    def _margins(self, given: list[str]) -> dict[str, dict[str, float]]:
        margins: dict[str, dict[str, float]] = {}
        for each in given:
            level, _, text = each.rpartition("=")
            share = as_number(text.strip())
            if not level or share is None or not 0 < share <= 1e12:
                raise Invalid("margin: write it as ATTRIBUTE:VALUE=SHARE, such as region:South=0.4")
            name, value = self._split(level, "margin")
            margins.setdefault(name, {})[value] = share
        if not (margins := margins or self.view.study.definition.population):
            raise Invalid("weights: there are no margins; set the study's population, or add margin=region:South=0.4")
        return margins

    def _rake(self, margins: dict[str, dict[str, float]], trim: float | None) -> None:
        respondents, uploaded = self._sides()
        if not respondents.any():
            return
        self.weight = np.zeros(len(respondents))
        levels, gap = self._rake_side(respondents, margins, trim)
        self._describe(respondents, gap)
        if gap < MARGINS_MET:
            self.calibration = weighting.Calibration(self.weight.copy(), levels)
        try:
            # The pool must stand for the same population as the respondents do.
            if uploaded.any() and max(gap, self._rake_side(uploaded, margins, trim)[1]) >= MARGINS_MET:
                self.weight[uploaded] = 0
        except Invalid:
            self.weight[uploaded] = 0

    def _rake_side(
        self, side: Array, margins: dict[str, dict[str, float]], trim: float | None
    ) -> tuple[list[Array], float]:
        """People who lack an attribute keep the share that they have."""
        levels, targets = [], []
        for name, shares in margins.items():
            attribute, wanted = self.attribute(name, "margin"), {level: place for place, level in enumerate(shares)}
            place = np.array([*(wanted.get(level, -1) for level in attribute.levels), len(shares)])[attribute.codes]
            if (place[side] < 0).any():
                stray = list(attribute.levels)[attribute.codes[side & (place < 0)][0]]
                raise Invalid(f"margin: some respondents have {quoted(stray)} for {name}; give it a share too")
            counts = np.bincount(place[side], minlength=len(shares) + 1)
            if not counts[:-1].all():
                empty = list(shares)[counts[:-1].argmin()]
                raise Invalid(f"margin: no respondent has {quoted(empty)} for {name}; check its spelling, or wait")
            lacking, target = counts[-1] / side.sum(), np.array(list(shares.values()))
            levels.append(np.where(side, place, 0))
            targets.append(np.append(target / target.sum() * (1 - lacking), lacking))
        self.weight[side], gap = weighting.rake([each[side] for each in levels], targets, trim)
        if gap >= MARGINS_MET and not trim:
            raise Invalid("margin: no weights meet all of these margins at once; drop an attribute, or set trim")
        return levels, gap

    def _describe(self, respondents: Array, gap: float | None = None) -> None:
        if (weights := self.weight[respondents]).any():
            base = weights.sum() ** 2 / (weights**2).sum()
            self.weighting = Weighting(
                effective_base=base, largest_weight=weights.max(), largest_gap=gap and round(gap, 6)
            )


def _in_order(level: str) -> tuple[bool, float, str]:
    number = as_number(level)
    return number is None, number or 0, level
