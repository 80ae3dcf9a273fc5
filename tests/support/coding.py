"""Shorthand for studies with an open question, and simulations of their checking."""

import csv
import io
import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fieldwise.fielding import service as fielding
from fieldwise.fielding.schemas import Call
from tests.support.model import completion, prompt_of
from tests.support.studies import scale, send
from tests.support.truth.lives import ADMIN

WHY = {"id": "why", "kind": "text", "text": "Why is that?"}
CODES = [{"value": value, "label": label} for value, label in enumerate(("Price", "Speed", "Staff"), 1)]
GROUPS = {"North": 0.5, "South": 0.3, "West": 0.2}


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def write_in(study, texts, start=0, **columns):
    """People p0, p1 and so on give these answers to `why`. `columns` are their attributes and other answers."""
    ids = [f"p{start + n}" for n in range(len(texts))]
    columns = {"why": texts, "a": [1 + n % 5 for n in range(len(texts))]} | columns
    send(study, as_csv(["id", *columns], *zip(ids, *columns.values(), strict=True)), answer_format="value")


def opened(service, texts, model="supplied", codes=CODES, nets=None, columns=None, **definition):
    """A study that asks everyone a scale and an open question, with these answers and a codeframe."""
    attributes = [name for name in columns or () if name != "a"]
    definition = {"budget": 10**7, "per_respondent": 2, "attributes": attributes} | definition
    study = service.create(scale("a"), WHY, **definition)
    if len(texts):
        write_in(study, texts, **columns or {})
    if codes:
        study.put("/coding/why", model=model, codes=codes, nets=nets or {})
    return study


def supply(study, codes, unsure=None, start=0, question="why"):
    predictions = [
        {"respondent_id": f"p{start + n}", "codes": list(own), "unsure": unsure is not None and bool(unsure[n])}
        for n, own in enumerate(codes)
    ]
    return study.post(f"/coding/{question}/predictions", predictions=predictions)


def as_checks(answers, truth):
    """`truth` has each person's right codes, by the number in their id."""
    return [
        {"question_id": each["question_id"], "respondent_id": each["respondent_id"]}
        | {"codes": list(truth[int(each["respondent_id"][1:])])}
        for each in answers
    ]


def check(study, truth, count, **more):
    answers = study.post("/checks/next", count=count, **more)["answers"]
    if answers:
        study.post("/checks", checks=as_checks(answers, truth))
    return answers


def look_up(study, truth, people):
    chosen = [{"question_id": "why", "respondent_id": f"p{n}"} for n in people]
    return study.post("/checks", checks=as_checks(chosen, truth))


def shares(study, field="estimate", **params):
    return [row[field] for row in study.estimates(question="why", **params)]


def answer_in(body):
    return json.loads(re.match(r"Answer: (.*)", prompt_of(body))[1])


def coded_as(*codes, unsure=False):
    return completion(json.dumps({"codes": codes, "unsure": unsure}))


def by_keyword(body):
    """A script for a model that finds each code's label in the answer."""
    return coded_as(*(code["value"] for code in CODES if code["label"].lower() in answer_in(body).lower()))


@dataclass
class Crowd:
    """Answers with their right codes and a model's. The ticks have a column for each code, whose values start at 1."""

    texts: np.ndarray
    right: np.ndarray
    model: np.ndarray
    unsure: np.ndarray
    group: np.ndarray

    def __getitem__(self, some):
        return Crowd(*(values[some] for values in vars(self).values()))

    @property
    def codes(self):
        return [{"value": n + 1, "label": f"Theme {n + 1}"} for n in range(self.right.shape[1])]

    @property
    def truth(self):
        return as_lists(self.right)

    def loaded(self, service, **definition):
        study = opened(service, self.texts, codes=self.codes, columns={"region": self.group}, **definition)
        self.supply_to(study)
        return study

    def supply_to(self, study, start=0):
        supply(study, as_lists(self.model), self.unsure, start)


def as_lists(ticks):
    return [(1 + np.flatnonzero(row)).tolist() for row in ticks]


def made_up(size, rng, missed=0.1, added=0.02, chances=(0.4, 0.3, 0.2, 0.1, 0.05, 0.03)):
    """Every answer is different. The first two codes are commoner in the West."""
    group = rng.choice(list(GROUPS), size, p=list(GROUPS.values()))
    more = 0.15 * np.outer(group == "West", np.arange(len(chances)) < 2)
    right = rng.random((size, len(chances))) < np.array(chances) + more
    model = np.where(right, rng.random(right.shape) >= missed, rng.random(right.shape) < added)
    unsure = rng.random(size) < np.where((model != right).any(axis=1), 0.3, 0.1)
    texts = np.array([f"Answer {n}" + " and" * words for n, words in enumerate(rng.integers(20, size=size))], object)
    return Crowd(texts, right, model, unsure, group)


def biased(crowd, rng):
    """In the West, the model misses half of the commonest code, and adds the fourth commonest to a fifth."""
    first, _, _, fourth = np.argsort(-crowd.right.mean(axis=0))[:4]
    model = crowd.model.copy()
    model[(crowd.group == "West") & (rng.random(len(model)) < 0.5), first] = False
    model[(crowd.group == "West") & (rng.random(len(model)) < 0.2), fourth] = True
    return replace(crowd, model=model), [first, fourth]


def useless(crowd, rng):
    """The model gives each answer one to three codes at random, and is unsure of two in five."""
    size, codes = crowd.right.shape
    model = rng.random((size, codes)).argsort(axis=1) < rng.integers(1, 4, size=(size, 1))
    return replace(crowd, model=model, unsure=rng.random(size) < 0.4)


def anes(shared, rng):
    """Its people are put into groups at random."""
    folder = shared / "data/anes-issues"
    rows, frame = (list(csv.DictReader((folder / name).open())) for name in ("answers.csv", "codeframe.csv"))
    right, model = (
        np.array([[code["code"] in row[name].split("|") for code in frame] for row in rows])
        for name in ("human_codes", "model_codes")
    )
    texts, unsure = (np.array([row[name] for row in rows], object) for name in ("text", "model_unsure"))
    return Crowd(texts, right, model, unsure == "1", rng.choice(list(GROUPS), len(rows), p=list(GROUPS.values())))


def error_ratios(service, crowd, counts, runs, changed=lambda crowd: crowd):
    """For each number of checks, each run's squared error over all the shares, as a part of a random sample's."""
    size = len(crowd.texts)
    study = opened(service, crowd.texts, codes=None)
    truth = crowd.truth
    ratios = []
    for _ in range(runs):
        study.put("/coding/why", model="supplied", codes=crowd.codes)
        changed(crowd).supply_to(study)
        ratios.append([])
        for count, more in zip(counts, np.diff([0, *counts]).tolist(), strict=True):
            check(study, truth, more)
            at_random = crowd.right.var(axis=0, ddof=1).sum() * (1 / count - 1 / size)
            ratios[-1].append(np.square(shares(study) - crowd.right.mean(axis=0)).sum() / at_random)
        study.delete("/coding/why")
    study.delete("")
    return np.array(ratios)


class Coverage:
    """Whether intervals hold the population's shares, by setting. Each run draws new respondents."""

    LEAST_SHARE = 0.02
    TARGETS = {"North": 0.3, "South": 0.3, "West": 0.4}  # noqa: RUF012

    def __init__(self, service, population, rng, size=1500, checks=150):
        self.service, self.population, self.rng, self.size, self.checks = service, population, rng, size, checks
        self.held = defaultdict(list)

    def _sample(self):
        """Someone who is drawn twice writes other words, unless many people write just the same."""
        crowd = self.population[self.rng.integers(len(self.population.texts), size=self.size)]
        texts, counts = np.unique(self.population.texts.astype(str), return_counts=True)
        common = set(texts[counts > 3])
        crowd.texts = np.array([text if text in common else f"{text}{n}" for n, text in enumerate(crowd.texts)], object)
        return crowd

    def _score(self, name, study, weight=None, codes=None, **params):
        truth = np.average(self.population.right, axis=0, weights=weight)
        rows = study.estimates(question="why", **params)
        self.held[name].append(
            [
                np.nan if rows[code]["ci_low"] is None else rows[code]["ci_low"] <= truth[code] <= rows[code]["ci_high"]
                for code in (np.flatnonzero(truth >= self.LEAST_SHARE) if codes is None else codes)
            ]
        )

    def _by_group(self, name, study):
        for group in GROUPS:
            self._score(f"{name}: {group}", study, self.population.group == group, where=f"region:{group}")

    def whole(self):
        crowd = self._sample()
        study = crowd.loaded(self.service, population={"region": self.TARGETS})
        check(study, crowd.truth, self.checks)
        self._score("Overall", study)
        self._by_group("By subgroup", study)
        group = self.population.group
        raked = sum((group == name) * share / np.mean(group == name) for name, share in self.TARGETS.items())
        self._score("Weighted", study, raked, weights="raked")
        study.delete("")

    def with_bias(self):
        crowd, worst = biased(self._sample(), self.rng)
        study = crowd.loaded(self.service)
        check(study, crowd.truth, self.checks)
        self._score("Biased model: overall", study)
        is_west = self.population.group == "West"
        self._score("Biased model: that subgroup", study, is_west, where="region:West")
        self._score("Biased model: its two worst codes there", study, is_west, worst, where="region:West")
        study.delete("")

    def people_alone(self):
        crowd = self._sample()
        study = opened(self.service, crowd.texts, None, crowd.codes, columns={"region": crowd.group})
        check(study, crowd.truth, self.checks)
        self._score("No model: overall", study)
        self._by_group("No model", study)
        study.delete("")

    def arriving(self):
        """The West, for whom the model is biased, comes late. The last twentieth come after the last check."""
        crowd, _ = biased(self._sample(), self.rng)
        crowd = crowd[np.argsort((crowd.group == "West") + self.rng.normal(0, 0.7, self.size))]
        edges = (self.size * np.array([0, 0.2, 0.45, 0.7, 0.95, 1])).astype(int).tolist()
        study = crowd[: edges[1]].loaded(self.service)
        for start, end in pairwise(edges[1:]):
            check(study, crowd.truth, self.checks // 4)
            write_in(study, crowd.texts[start:end], start, region=crowd.group[start:end])
            crowd[start:end].supply_to(study, start)
        self._score("Answers arriving", study)
        study.delete("")

    def rotating(self):
        """The West is not eligible for two of the other modules, and so is far likelier to draw the open one."""
        crowd = self._sample()
        others = [scale(name, module=name) for name in "abc"]
        modules = [{"id": name, "ask_if": "{region} != 'West'"} for name in "ab"]
        questions = *others, WHY | {"module": "open"}
        study = self.service.create(*questions, budget=10**7, unit="module", modules=modules, attributes=["region"])
        calls = [{"respondent_id": f"p{n}", "attributes": {"region": group}} for n, group in enumerate(crowd.group)]
        study.adjust(policy="uniform")
        replies = self._call(study, "next-assignment", calls)
        asked = [reply["questions"][0]["id"] for reply in replies]
        said = [{name: crowd.texts[n] if name == "why" else 1} for n, name in enumerate(asked)]
        self._call(study, "responses", [{"respondent_id": f"p{n}", "answers": own} for n, own in enumerate(said)])
        study.put("/coding/why", model="supplied", codes=crowd.codes)
        crowd.supply_to(study)
        check(study, crowd.truth, self.checks)
        self._score("In a rotating module", study)
        study.delete("")

    def _call(self, study, route, calls):
        tickets = [fielding.Ticket(route, ADMIN, Call.model_validate(each), each) for each in calls]
        return fielding.handle(self.service.store, study.id, tickets)
