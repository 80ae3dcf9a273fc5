"""Read a study's figures back in every way. They must agree with each other, and be near the truth or withheld."""

import html
import io
import re
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import openpyxl

from fieldwise.client import ApiError
from tests.support.servers import ADMIN_KEY
from tests.support.studies import exported, send, signed_in
from tests.support.truth.lives import WEST, Life
from tests.support.truth.worlds import (
    ANSWERS,
    ARMS,
    DOES_NOT_KNOW,
    DONT_KNOW,
    PARTWORTHS,
    REGIONS,
    SKIPS,
    TARGETS,
    World,
)

FAR = 3  # times the interval's reach on that side, which is about six standard errors
FIELDS = ("n", "estimate", "std_error", "ci_low", "ci_high")
ROWS = {
    "option": "shares",
    "dont_know": "don't-knows",
    "net": "nets",
    "top": "boxes",
    "bottom": "boxes",
    "quantile": "quartiles",
}
MODELLED = "modelled columns"
MEANS = {"single": "means of scales", "number": "means of numbers", "rank": "mean ranks", "allocate": "constant sums"}


@dataclass
class Score:
    """By kind of figure, or by kind of fault."""

    held: Counter = field(default_factory=Counter)
    scored: Counter = field(default_factory=Counter)
    withheld: Counter = field(default_factory=Counter)
    faults: dict = field(default_factory=lambda: defaultdict(list))

    def add(self, other):
        self.held.update(other.held)
        self.scored.update(other.scored)
        self.withheld.update(other.withheld)
        for kind, found in other.faults.items():
            self.faults[kind] += found

    @property
    def coverage(self):
        return {kind: self.held[kind] / count for kind, count in sorted(self.scored.items())}


def run(service, seed):
    rng = np.random.default_rng(seed)
    life = Life(service, World(rng), rng)
    checks = Checks(life, life.live(), seed)
    for check in CHECKS:
        try:
            check(checks)
        except ApiError as error:
            checks.fault("refused", f"{check.__name__}: {error.detail}")
    return checks.score


class Checks:
    def __init__(self, life, study, seed):
        self.life, self.world, self.study, self.seed, self.score = life, life.world, study, seed, Score()
        self.rng = life.rng
        self.weights = {"weights": "raked"} if self.rng.random() < 0.5 else {}
        self.view = self.weights | ({"dont_know": "in"} if self.rng.random() < 0.3 else {})
        self.population = self._population(study)

    def _population(self, study):
        """Each person's weight in the truth. A quota sets the share of the West, and raking sets every region's."""
        world = self.world
        weight, book = 1.0 * (world.age >= 18), study.get("/tables", banner="region", question="age")
        shares = np.bincount(world.region, weight) / weight.sum()
        wanted = shares.copy()
        if self.life.has_quota:
            in_west = next(each["n"] for each in book["columns"] if each["value"] == "West") / book["columns"][0]["n"]
            wanted = np.where(np.arange(len(REGIONS)) == WEST, in_west, shares * (1 - in_west) / (1 - shares[WEST]))
        if self.weights:
            wanted[:-1] = np.array(list(TARGETS.values())) * (1 - wanted[-1])
        return weight * (wanted / shares)[world.region]

    def fault(self, kind, detail):
        self.score.faults[kind].append(f"seed {self.seed}: {detail}")

    def same(self, kind, one, other, where):
        if not np.allclose(np.array(one, float), np.array(other, float), rtol=1e-6, atol=1e-8, equal_nan=True):
            self.fault(kind, f"{where}: {one} and {other}")

    def near(self, kinds, cell, truth, where, far=FAR):
        if cell["ci_low"] is None:
            self.score.withheld[cell["reason"]] += 1
            return
        value, low, high = cell["estimate"], cell["ci_low"], cell["ci_high"]
        self.score.scored.update(kinds)
        self.score.held.update(kinds if low - 1e-9 <= truth <= high + 1e-9 else [])
        reach = value - low if truth < value else high - value
        if "quartiles" in kinds:  # each end is one of the answers, so either side alone can be short by chance
            reach = (high - low) / 2
        if "small bases" not in kinds and abs(truth - value) > far * max(reach, 1e-12) + 1e-9:
            self.fault(
                f"far from the truth, in {kinds[-1]}", f"{where}: {value:.3f} ({low:.3f} to {high:.3f}) for {truth:.3f}"
            )

    # The truth

    def _members(self, column):
        world, name, value = self.world, column["variable"], column["value"]
        if name is None:
            return np.ones(len(world.age), bool)
        if name in ("region", "frame"):
            return world.region == REGIONS.index(value) if name == "region" else world.arm == ARMS.index(value)
        if name in ("aware", "why"):
            return world.known[name].numbers[:, int(value) - 1] == 1
        return world.known[name].applies & (world.known[name].numbers[:, 0] == int(value))

    def truths(self, name, members, unsure_in_base=False):
        """By kind of row, each one's true value in order. It is None for an option that none of them is shown."""
        known = self.world.known[self.life.copies.get(name, name)]
        people = np.flatnonzero(members & known.applies & (known.manner != SKIPS) & (self.population > 0))
        weight, numbers, answers = self.population[people], known.numbers[people], known.manner[people] == ANSWERS
        base, found = weight if unsure_in_base else weight * answers, defaultdict(list)
        if not weight[answers].any():
            return found
        if known.kind in ("single", "multi"):
            count = sum(not each.get("missing") for each in known.question["options"])
            ticks = (numbers if known.kind == "multi" else numbers == 1 + np.arange(count)) * answers[:, None]
            found["option"] = list(base @ ticks / base.sum())
            for place, hidden in known.hidden.items():
                shown = base * ~hidden[people]
                if not shown.any() or known.kind == "multi":
                    found["option"][place] = shown @ ticks[:, place] / shown.sum() if shown.any() else None
            nets = known.question.get("nets", {}).values()
            found["net"] = [base @ ticks[:, np.array(values) - 1].max(axis=1) / base.sum() for values in nets]
            found["top"], found["bottom"] = (
                [base @ each.sum(axis=1) / base.sum()] for each in (ticks[:, -2:], ticks[:, :2])
            )
            found["dont_know"] = [weight @ (known.manner[people] == DOES_NOT_KNOW) / weight.sum()]
        found["mean"] = list((weight * answers) @ numbers / (weight @ answers))
        if known.kind == "number":
            found["quantile"] = list(
                np.quantile(numbers[:, 0], [0.25, 0.5, 0.75], weights=weight * answers, method="inverted_cdf")
            )
        return found

    def _score_book(self, book, view_of):
        """`view_of` names the kind of figure that a column has, beside the kind that its row has."""
        for place, column in enumerate(book["columns"]):
            members = self._members(column)
            for table in book["tables"] if view_of(column) else ():
                name = table["question_id"]
                known = self.world.known[self.life.copies.get(name, name)]
                if known.question["id"] == column["variable"]:
                    continue
                truths = {
                    kind: iter(each) for kind, each in self.truths(name, members, "dont_know" in self.view).items()
                }
                for row in table["rows"] if truths else ():
                    cell, truth, where = (
                        row["cells"][place],
                        next(truths[row["kind"]]),
                        f"{name}, {row['label']}, {column['label']}",
                    )
                    if truth is None:
                        if cell["estimate"] is not None or cell["above"]:
                            self.fault("an option that was not shown has a figure", where)
                    elif row["is_share"] and not 1e-9 < truth < 1 - 1e-9:
                        continue  # no interval can miss it
                    elif name == "age" and row["kind"] == "quantile":
                        continue  # whole years have ties, so an interval's ends are often the truth itself
                    elif view_of(column) == MODELLED:
                        if cell["modelled"]:  # its interval holds only on average, so one far miss is no fault
                            self.near([MODELLED, f"modelled {row['kind']} rows"], cell, truth, where, far=np.inf)
                    elif table["bases"][place]["small"]:
                        self.near(["small bases"], cell, truth, where)
                    elif name == "why":
                        self.near([f"coded {view_of(column)}"], cell, truth, where)
                    else:
                        self.near([ROWS.get(row["kind"]) or MEANS[known.kind], view_of(column)], cell, truth, where)

    # The checks

    def tables(self):
        self.book = self.study.get("/tables", banner=["region", "frame", "aware"], **self.view)
        total = "totals with imported people" if self.life.has_file else "totals"
        others = "raked columns" if self.weights else "columns"
        self._score_book(self.book, lambda column: others if column["variable"] else total)

    def rotating_cuts(self):
        modules = [each for each in self.world.rotating if each != "tasks"]
        cut = f"{self.rng.choice(modules[:2] if self.world.has_leaders else modules)}_uses"
        book = self.study.get("/tables", banner=cut, **self.view)
        self._score_book(book, lambda column: column["variable"] and "columns of a rotating question")
        self._agree(book, cut)

    def modelled(self):
        """Modelled figures are scored like any other. They leave the ordinary ones, the total and the arms alone."""
        book = self.study.get("/tables", banner=["region", "frame", "aware"], modelled=True, **self.view)
        self._score_book(book, lambda column: column["variable"] in ("region", "aware") and MODELLED)
        for ours, theirs in zip(book["tables"], self.book["tables"], strict=True):
            for row, ordinary in zip(ours["rows"], theirs["rows"], strict=True):
                for column, cell, plain in zip(book["columns"], row["cells"], ordinary["cells"], strict=True):
                    where = ours["question_id"], row["label"], column["label"]
                    self.same("modelling changed an ordinary figure", cell["direct"], plain["estimate"], where)
                    if cell["above"] != plain["above"] or (cell["modelled"] and column["variable"] in (None, "frame")):
                        self.fault("modelling changed a letter, the total or an arm", where)
        self._add_up(book)
        self._agree(book, "region", modelled=True)

    def shares_add_up(self):
        self._add_up(self.book)

    def _add_up(self, book):
        for table in book["tables"]:
            if self.world.known[self.life.copies.get(table["question_id"], table["question_id"])].kind != "single":
                continue
            kinds = ("option", "dont_know") if "dont_know" in self.view else ("option",)
            shares = np.array(
                [[cell["estimate"] for cell in row["cells"]] for row in table["rows"] if row["kind"] in kinds], float
            )
            totals = np.nansum(shares[:, ~np.isnan(shares).all(axis=0)], axis=0)
            self.same("shares do not add up", totals, np.ones(len(totals)), table["question_id"])

    def late_copy(self):
        """An LLM's predictions of the original would move only that one, and a yes or no has none here."""
        (copy, original), tables = (
            next(iter(self.life.copies.items())),
            {each["question_id"]: each for each in self.book["tables"]},
        )
        ours, theirs = (tables[name]["rows"][0]["cells"][0] for name in (copy, original))
        if abs(ours["estimate"] - theirs["estimate"]) > theirs["std_error"] / 2:
            self.fault("a late copy differs from its original", f"{ours['estimate']:.3f} and {theirs['estimate']:.3f}")

    def estimates(self):
        self._agree(self.book, "region")

    def _agree(self, book, by, question=None, **more):
        """Each row of `estimates` is the book's cell, with the same interval."""
        cells = {}
        for table in book["tables"]:
            for row in table["rows"]:
                label = re.sub(r"^(Top|Bottom) 2: | \((mean rank|of those shown it)\)$", "", row["label"])
                for column, cell in zip(book["columns"], row["cells"], strict=True):
                    if column["variable"] in (None, by):
                        cells[table["question_id"], label, column["value"]] = cell
        for figure in ({}, {"shares": True}, {"top": 2}):
            figure["question"] = question
            for row in self.study.estimates(**figure, **self.view) + self.study.estimates(
                by=by, **figure, **self.view, **more
            ):
                where = row["question_id"], row["label"] or "Mean", row["group"]
                is_boxless = "top" in figure and row["question_id"].endswith(("_uses", "copy"))
                if not is_boxless:
                    self.same(
                        "tables and estimates differ",
                        *([each[name] for name in FIELDS] for each in (row, cells[where])),
                        where,
                    )

    def differences(self):
        north, south = (self._members({"variable": "region", "value": each}) for each in ("North", "South"))
        for row in self.study.get("/differences", where="region:North", versus="region:South", **self.weights)[
            "differences"
        ]:
            if row["option"] is None and min(row["n"], row["versus_n"]) >= 30:
                one, other = (self.truths(row["question_id"], each)["mean"][0] for each in (north, south))
                self.near(["differences between groups"], row, one - other, row["question_id"])

    def partworths(self):
        """Every region has the same ones, though the South is shown an offer fewer."""
        for where in ([], *([f"region:{region}"] for region in TARGETS)):
            for model in self.study.get("/conjoint", where=where, **self.weights)["conjoints"]:
                for each in model["coefficients"]:
                    self.near(["partworths"], each, PARTWORTHS[each["term"]], f"{each['term']} {where}")

    def regressions(self):
        """On the arm alone, the intercept is the first arm's mean, and the slope is the gap between the arms."""
        for module in [each for each in self.world.rotating if each != "tasks"][:3]:
            name = f"{module}_uses"
            model = self.study.get("/regression", question=name, on="frame", **self.weights)
            means = {arm: self.truths(name, self.world.arm == place)["mean"][0] for place, arm in enumerate(ARMS)}
            first = means[model["reference"]["frame"]]
            truths = {"intercept": first} | {f"frame:{arm}": mean - first for arm, mean in means.items()}
            for each in model["coefficients"]:
                self.near(["regression coefficients"], each, truths[each["term"]], f"{name}, {each['term']}")

    def workbook_and_page(self):
        table = self.book["tables"][self.rng.integers(len(self.book["tables"]))]
        view = self.view | {"banner": ["region", "frame", "aware"]}
        content = self.study.client.send(
            "GET", f"{self.study.path}/exports/tables.xlsx", params=view | {"question": table["question_id"]}
        ).content
        in_sheet = {row[0]: row[1:] for row in openpyxl.load_workbook(io.BytesIO(content))["Tables"].values}
        http, _ = signed_in(self.life.service, ADMIN_KEY)
        with closing(http):  # the dashboard is weighted unless it is told otherwise
            asked = {"weights": "none"} | view | {"id": table["question_id"]}
            page = html.unescape(http.get(f"/dashboard/studies/{self.study.id}/question", params=asked).text)
        for row in table["rows"]:
            figures = [cell["estimate"] for cell in row["cells"]]
            shown = [each if isinstance(each, int | float) else None for each in in_sheet[row["label"]]]
            self.same("tables and the workbook differ", shown, figures, row["label"])
            on_page = re.search(rf'<th scope="row">{re.escape(row["label"])}</th><td[^>]*>([\d,.]+)', page)
            if figures[0] is not None:
                printed, digits = (
                    (float(on_page[1].replace(",", "")), len(on_page[1].partition(".")[2])) if on_page else (np.inf, 0)
                )
                if abs(printed - figures[0] * (100 if row["is_share"] else 1)) > 0.5001 * 10**-digits:
                    self.fault("tables and the page differ", f"{row['label']}: {printed} and {figures[0]}")

    def data(self):
        """The delivered weights give the figures of the answers alone."""
        rows = exported(self.study, "answers-wide", **self.weights)
        for estimate in self.study.estimates(estimator="human", **self.weights):
            name = estimate["question_id"]
            known = self.world.known[self.life.copies.get(name, name)]
            column = f"{name}_{estimate['option']}" if known.kind in ("multi", "rank", "allocate") else name
            if estimate["estimate"] is None or isinstance(estimate["option"], str):
                continue
            unit, left_out = known.question["module"], ("", str(DONT_KNOW) if known.kind == "single" else "")
            weight = next(
                (each for each in (f"weight.{unit}.{name}", f"weight.{unit}") if each in rows[0]), "final_weight"
            )
            pairs = [(row[column], row.get(weight, 1) or 0) for row in rows if row[column] not in left_out]
            pairs = np.array(pairs, float)
            self.same(
                "the data do not give the book",
                np.average(pairs[:, 0], weights=pairs[:, 1]),
                estimate["estimate"],
                column,
            )

    def round_trip(self):
        """Our own export, in a new study, gives the same figures from the answers alone."""
        study = self.study
        settings = {name: value for name, value in study.get("").items() if name not in ("id", "state", "questions")}
        twin = self.life.service.create(*study.get("")["questions"], **settings | {"model": None})
        send(twin, study.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
        ours, theirs = (each.estimates(estimator="human") for each in (study, twin))
        for one, other in zip(ours, theirs, strict=True):
            self.same(
                "an export that is imported again differs", one["estimate"], other["estimate"], one["question_id"]
            )

    def coded(self):
        """An open question is scored as a tick-all, and as the columns of others. Coding it moves no other figure."""
        self.life.code(self.study, np.random.default_rng([self.seed, 1]))
        before = self.book
        self.book = self.study.get("/tables", banner=["region", "frame", "aware"], **self.view)
        if [table for table in self.book["tables"] if table["question_id"] != "why"] != before["tables"]:
            self.fault("coding moved a closed question's figures", "")
        self._agree(self.book, "region", question="why")
        book = self.study.get(
            "/tables", question="why", banner=["region", "frame", "aware", "brand1_uses"], **self.view
        )
        self._score_book(book, lambda column: "columns" if column["variable"] else "totals")
        book = self.study.get("/tables", question=["age", "aware", "offer"], banner="why", **self.view)
        self._score_book(book, lambda column: column["variable"] and "columns of a coded question")

    def waves(self):
        if self.rng.random() > 0.3:
            return
        wave = self.life.next_wave(self.study)
        totals = {
            (table["question_id"], row["label"]): row["cells"][0]
            for table in self.book["tables"]
            for row in table["rows"]
        }
        for figure in ({}, {"shares": True}):
            for series in wave.get("/trend", **figure, **self.view)["series"]:
                first, second = series["points"]
                where = series["question_id"], series["label"] or "Mean"
                if where in totals:
                    self.same(
                        "tables and the trend differ",
                        *([each[name] for name in FIELDS] for each in (first, totals[where])),
                        where,
                    )
                # With a quota, the two waves have the West in shares of their own.
                is_comparable = self.weights or not self.life.has_quota
                if second["change"] and is_comparable and not (first["small"] or second["small"]):
                    kind = "coded changes between waves" if series["question_id"] == "why" else "changes between waves"
                    self.near([kind], second["change"], 0, where)


CHECKS = (
    Checks.tables,
    Checks.rotating_cuts,
    Checks.shares_add_up,
    Checks.modelled,
    Checks.late_copy,
    Checks.estimates,
    Checks.differences,
    Checks.partworths,
    Checks.regressions,
    Checks.workbook_and_page,
    Checks.data,
    Checks.round_trip,
    Checks.coded,
    Checks.waves,
)
