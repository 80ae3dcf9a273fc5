"""Fields that could bias an estimate that borrows, with its bias, coverage and error against one that does not."""

import csv
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldwise.analysis.differences import differences
from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import DifferenceRequest, EstimatesRequest
from fieldwise.auth.callers import SERVICE
from fieldwise.borrowing import measuring
from fieldwise.records.frame import VariableValues
from fieldwise.simulation.crowds import Crowd
from fieldwise.simulation.interviews import Interviews
from fieldwise.studies.commands import SetWeights
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support.servers import PATIENCE, eventually
from tests.support.studies import at_once, scale

LEAST_BASE = 30


def partisans(questions=12, options=2, size=20_000):
    """Answers follow one leaning, as do party and, a little, age."""
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, size)
    leaning = rng.normal(size=size) + (age - 54) / 80
    party = np.array(["Democrat", "Independent", "Republican"])[
        np.digitize(leaning + rng.normal(size=size) / 3, [-0.4, 0.5])
    ]
    latent = rng.uniform(0.8, 1.8, questions) * rng.choice([-1, 1], questions) * leaning[:, None]
    latent += rng.normal(size=latent.shape) + rng.normal(0, 0.5, questions)
    answers = 1.0 + np.digitize(latent, np.linspace(-2.5, 2.5, options + 1)[1:-1])
    crowd = Crowd.recorded(
        answers, party=party, age=age, region=rng.choice(list("NSEW"), size, p=[0.45, 0.3, 0.15, 0.1])
    )
    return [scale(f"q{n}", options) for n in range(questions)], crowd


@dataclass
class Case:
    """`arrange` changes the crowd once, and `arrive` orders each sample of it."""

    settings: dict = field(default_factory=dict)
    arrange: object = lambda crowd, rng: crowd
    arrive: object = lambda crowd, rng: crowd
    changes: dict | None = None
    hidden: bool = False  # attributes come too late for the model
    seconds: list | None = None
    nominal: bool = False


def republican(crowd):
    return np.char.startswith(crowd.attributes["party"], "Republican")


def _skipping(crowd, rng):
    skips = (crowd.answers > np.nanmin(crowd.answers, axis=0)) & (rng.random(crowd.answers.shape) < 0.4)
    return replace(crowd, answers=np.where(skips, np.nan, crowd.answers))


def _tiring(crowd, rng):
    leaves = rng.random(len(crowd)) < np.where(republican(crowd), 0.5, 0.1)
    return replace(crowd, strain=(leaves / rng.integers(1, 4, len(crowd)))[:, None] * np.ones(crowd.answers.shape))


def _offended(questions, chance):
    def arrange(crowd, rng):
        strain = (crowd.answers > np.nanmin(crowd.answers, axis=0)) & (rng.random(crowd.answers.shape) < chance)
        strain[:, questions:] = False
        return replace(crowd, strain=strain * 1.0)

    return arrange


def _ineligible(crowd, rng):
    eligible = crowd.eligible.copy()
    eligible[republican(crowd), ::2] = False
    return replace(crowd, eligible=eligible, answers=np.where(eligible, crowd.answers, np.nan))


def predicted(noise):
    def arrange(crowd, rng):
        guess = crowd.answers + np.nanstd(crowd.answers, axis=0) * noise * rng.normal(size=crowd.answers.shape)
        guess = np.clip(guess, np.nanmin(crowd.answers, axis=0), np.nanmax(crowd.answers, axis=0))
        return replace(crowd, predictions=np.where(rng.random(guess.shape) < 0.1, np.nan, guess))

    return arrange


def _drifting(crowd, rng):
    return crowd.drifting(republican(crowd) * 1.0, rng)


CASES = {
    "the plain case": Case(),
    "party out of the model": Case(hidden=True),
    "the same, two each": Case({"per_respondent": 2}, hidden=True),
    "the same, uneven lengths": Case(
        {"per_respondent": 1, "interview_seconds": 110}, hidden=True, seconds=[80, 80, 70, 20, 20, 15, 15, 10, 10]
    ),
    "the same, one party ineligible for half": Case(arrange=_ineligible, hidden=True),
    "drift, and an importance raised": Case(arrive=_drifting, changes={"weight": 6}),
    "one side skips": Case(arrange=_skipping, hidden=True),
    "one party breaks off": Case(arrange=_tiring),
    "the same, counting completes": Case({"completes": True}, arrange=_tiring, hidden=True),
    "an answer ends the interview": Case(arrange=_offended(12, 0.2)),
    "the same, too rarely to notice": Case(arrange=_offended(12, 0.02), hidden=True),
    "one question's answer ends it": Case(arrange=_offended(1, 0.5)),
    "a good LLM": Case(arrange=predicted(0.4)),
    "nominal questions": Case(nominal=True),
}


class Score(NamedTuple):
    coverage: float
    bias: float  # the root mean square over the figures, in standard errors, net of what luck adds
    worst_bias: float
    error: float  # as a share of that without borrowing

    def __str__(self):
        return (
            f"coverage {self.coverage:.1%}, bias {self.bias:.2f} (worst {self.worst_bias:.2f}), error {self.error:.2f}"
        )


def fielded(case, questions, crowd, people, rng):
    """The crowd has been arranged."""
    return in_order(case, questions, case.arrive(crowd.sample(people, rng), rng), rng)


def in_order(case, questions, crowd, rng):
    """All of them, in their order."""
    people = len(crowd)
    questions = [each | ({"nominal": True} if case.nominal else {}) for each in questions]
    for question, seconds in zip(questions, (case.seconds or []) + [5] * len(questions), strict=False):
        question["seconds"] = seconds
    settings = {"per_respondent": 4, "budget": 10**9} | case.settings
    settings |= {"completes": people} if "completes" in settings else {}
    study = Study(Definition(id="s", questions=questions, attributes=list(crowd.attributes), **settings))
    changes = case.changes and {people // 2: SetWeights(weights={questions[0]["id"]: case.changes["weight"]})}
    frame = Interviews(study, crowd, rng).run(changes)
    if case.hidden:
        frame = replace(frame, first=dict.fromkeys(frame.first, VariableValues(codes=np.full(len(frame.counted), -1))))
    return measuring.with_model(frame)


def scores(case, questions, crowd, people, reps, seed=0):
    """By kind of figure. Where people break off, the truth is what the estimates that do not borrow come to."""
    rng, rows = np.random.default_rng(seed), defaultdict(list)
    crowd, ids = case.arrange(crowd, rng), [each["id"] for each in questions]
    parties, counts = np.unique(crowd.attributes["party"], return_counts=True)
    shares = dict(zip(parties, counts / len(crowd) * np.where(np.char.startswith(parties, "Rep"), 2, 1), strict=True))
    weight = np.where(republican(crowd), 2.0, 1)

    def truth(row, members, weights=None):
        column = crowd.answers[:, ids.index(row.question_id)]
        kept = members & ~np.isnan(column)
        if row.option:
            labels = {each["label"]: each["value"] for each in questions[ids.index(row.question_id)]["options"]}
            column = np.isin(column, [labels[label] for label in row.option.split(" or ")])
        return np.average(column[kept], weights=None if weights is None else weights[kept]) if kept.any() else np.nan

    everyone, party = np.ones(len(crowd), bool), crowd.attributes["party"]
    kinds = {
        "overall": (estimates, EstimatesRequest(), lambda row: truth(row, everyone)),
        "by party": (estimates, EstimatesRequest(by="party"), lambda row: truth(row, party == row.group)),
        "raked": (
            estimates,
            EstimatesRequest(margin=[f"party:{name}={share}" for name, share in shares.items()]),
            lambda row: truth(row, everyone, weight),
        ),
        "differences": (
            differences,
            DifferenceRequest(where=["party:Democrat"], versus=["party:Independent"]),
            lambda row: truth(row, party == "Democrat") - truth(row, party == "Independent"),
        ),
    }
    if len(questions[0]["options"]) > 2 and not case.nominal:
        kinds["top boxes"] = estimates, EstimatesRequest(top=2), lambda row: truth(row, everyone)
    truths = {}
    for _ in range(reps):
        frame = fielded(case, questions, crowd, people, rng)
        for kind, (analyse, request, true) in kinds.items():
            replies = (analyse(frame, request.model_copy(update={"borrow": each}), SERVICE) for each in (True, False))
            ours, plain = (getattr(each, analyse.__name__) for each in replies)
            for row, other in zip(ours, plain, strict=True):
                if row.estimate is not None:
                    key = kind, row.question_id, row.option, row.group
                    truths[key] = truths[key] if key in truths else true(row)
                    rows[key].append((row.estimate, row.ci_low, row.ci_high, other.estimate, row.n))
    found = defaultdict(list)
    for key, each in rows.items():
        value, low, high, plain, n = np.array(each).T
        if n.mean() >= LEAST_BASE and value.std():
            true = truths[key] if crowd.strain is None else plain.mean()
            luck = (value if crowd.strain is None else value - plain).var() / value.var() / len(value)
            errors = ((each - true) @ (each - true) for each in (value, plain))
            held = np.mean((low <= true + 1e-12) & (true - 1e-12 <= high))
            found[key[0]].append((held, (value.mean() - true) / value.std(), luck, *errors))
    result = {}
    for kind, each in found.items():
        held, bias, luck, ours, plain = np.array(each).T
        typical = np.sqrt(max(np.mean(bias**2 - luck), 0))
        result[kind] = Score(held.mean(), typical, np.abs(bias).max(), ours.sum() / plain.sum())
    return result


def error_ratio(study, draw, reps, seed=0):
    """Total squared error as a share of that without borrowing, and its standard error. `draw` gives a crowd."""
    rng, errors = np.random.default_rng(seed), []
    for _ in range(reps):
        crowd = draw(rng)
        frame = Interviews(study, crowd.sample(study.definition.completes, rng), rng, borrow=True).run()
        both = (
            [row.estimate for row in estimates(frame, EstimatesRequest(borrow=x), SERVICE).estimates]
            for x in (True, False)
        )
        spans = [question.span for question in study.questions]
        errors.append(
            [np.nansum(((np.array(each, float) - np.nanmean(crowd.answers, axis=0)) / spans) ** 2) for each in both]
        )
    ours, plain = np.array(errors).T
    ratio = ours.mean() / plain.mean()
    return ratio, (ours - ratio * plain).std() / plain.mean() / np.sqrt(reps)


def interviewed(study, questions, crowd, people, threads=4):
    """Through the service, as r0, r1 and so on."""
    ids = [each["id"] for each in questions]

    def interview(person):
        attributes = {name: str(values[person]) for name, values in crowd.attributes.items() if values[person]}
        reply = study.next_assignment(f"r{person}", attributes)
        while reply["status"] == "assigned":
            said = {each["id"]: crowd.answers[person, ids.index(each["id"])] for each in reply["questions"]}
            said = {name: None if np.isnan(value) else value for name, value in said.items()}
            reply = study.next_assignment(f"r{person}", answers=said, assignment_id=reply["assignment_id"])

    at_once(interview, people, threads)


def fitted(study, seconds=PATIENCE):
    return eventually(lambda: (status := study.status())["borrowing"]["current"] and status, seconds, every=0.1)


def recomputed(study, folder, **request):
    """Each estimate, and what the script in the docs makes of the exports."""
    files = [Path(folder) / f"{name}.csv" for name in ("estimates", "borrowed")]
    for file in files:
        study.export(file.name, file, **request)
    script = Path(__file__).parents[2] / "examples/recompute.py"
    printed = subprocess.run([sys.executable, "-S", script, *files], capture_output=True, text=True, check=True).stdout
    return np.array([row[-2:] for row in csv.reader(printed.splitlines()[1:])], float).T
