"""Run every action on answered requests, through a running service's ordinary workers.

Each action is a study with no human budget, whose pool has one person for each request. So the LLM budget, the rate
limits, the cache and recovery from faults are the service's own, and running the command again carries on.
"""

import csv
import hashlib
import io
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydantic_core

from fieldwise.client import Client, Study
from fieldwise.db.engine import to_json
from fieldwise.errors import Invalid, Unavailable
from fieldwise.fielding.schemas import MAX_HISTORY
from fieldwise.imports.datasets import Dataset
from fieldwise.routing.router import Action
from fieldwise.routing.supervision import said
from fieldwise.spreadsheets.writing import write_csv

UPLOAD = 200  # This many requests are uploaded at a time.
STALL_SECONDS = 120


@dataclass
class ActionStudy:
    action: Action
    study: Study
    prices: tuple[float | None, float | None]  # The prices are for a million input and output tokens.
    forecast: float  # The forecast is in money.


class Collection:
    def __init__(self, client: Client, data: Dataset, actions: list[Action], requests: int, seed: int) -> None:
        """Set up a study for each action, with no LLM budget yet."""
        self._data = data
        answered = np.argwhere(~np.isnan(data.answers))
        self.requests = answered[np.random.default_rng(seed).permutation(len(answered))[:requests]]
        if not len(self.requests):
            raise Invalid("answers.csv: it has no answers")
        known = {existing["id"] for existing in client.studies()}
        self.jobs = [self._job(client, action, known) for action in actions]

    def _people(self, start: int) -> list[dict[str, Any]]:
        data = self._data
        people = []
        for number, (person, target) in enumerate(self.requests[start : start + UPLOAD], start):
            others = [
                (q, value)
                for place, (q, value) in enumerate(zip(data.questions, data.answers[person], strict=True))
                if place != target
            ]
            history = [said(question, value) for question, value in others if not np.isnan(value)][:MAX_HISTORY]
            exclude = [question.id for question, _ in others]
            people.append({"id": number, "attributes": data.attributes[person], "history": history, "exclude": exclude})
        return people

    def _job(self, client: Client, action: Action, known: set[str]) -> ActionStudy:
        data = self._data
        size = len(self.requests)
        definition = {
            "title": f"Router supervision: {action.name}",
            "budget": 0,
            "model": action.model,
            "history_size": action.history_size,
            "attributes": data.attribute_names,
            "questions": [question.model_dump(mode="json") | {"weight": 1} for question in data.questions],
            "pool_size": size,
            "adaptive_pool": False,
            "llm_budget": {"calls": 0},
        }
        contents = to_json([definition, data.attributes]).encode() + data.answers.tobytes() + self.requests.tobytes()
        study = client.study(f"supervision-{hashlib.sha256(contents).hexdigest()[:12]}")
        if study.id not in known:
            client.create_study(definition | {"id": study.id})
        for start in range(study.status()["uploaded"], size, UPLOAD):
            study.post("/pool", people=self._people(start))
        forecast = study.get("/predictions/forecast")
        (prices,) = forecast["prices"].values()
        return ActionStudy(action, study, prices, (forecast["most_money"] or 0) / forecast["most_calls"] * size)

    def run(self, money: float, progress: Callable[[int], None]) -> None:
        """Fetch the predictions. `money` is the most to spend in all, over every run of this collection."""
        total = sum(job.forecast for job in self.jobs)
        size = len(self.requests)
        for job in self.jobs:
            share = job.forecast / total if job.forecast else 1
            # The cap on calls allows for retries.
            job.study.adjust(llm_budget={"calls": 2 * size, "money": round(money * share, 6)})
        last = -1
        since = time.monotonic()
        while True:
            statuses = [job.study.status() for job in self.jobs]
            done = sum(status["predictions_done"] + status["predictions_failed"] for status in statuses)
            progress(done)
            if done >= size * len(self.jobs):
                return
            if done != last:
                last = done
                since = time.monotonic()
            notices = [{n["kind"]: n["detail"] for n in s["attention"]} for s in statuses if s["predictions_pending"]]
            waited = time.monotonic() - since
            if notices and all("llm_budget" in notice for notice in notices) and waited > 3:
                raise Invalid(
                    f"--money: it ran out after {done:,} predictions; raise it and run this again to carry on"
                )
            if waited > STALL_SECONDS:
                causes = (
                    " ".join({notice.get("model_held", "") for notice in notices}).strip() or "Is a worker running?"
                )
                raise Unavailable(f"predictions have stalled. {causes} Run this again to carry on.")
            time.sleep(0.3)

    def write(self, folder: Path) -> None:
        """Write a dataset folder, in which a request is a cell with a cost."""
        data = self._data
        ids = [question.id for question in self._data.questions]
        people = np.unique(self.requests[:, 0])

        def table(name: str, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            cells = (
                [data.ids[who], *(None if c != c else c for c in row)] for who, row in zip(people, rows, strict=True)
            )
            write_csv(folder / name, [["respondent_id", *header], *cells])

        table("answers.csv", ids, data.answers[people].tolist())
        names = data.attribute_names
        table("respondents.csv", names, ([data.attributes[who].get(name) for name in names] for who in people))
        for job in self.jobs:
            for kind, values in zip(("predictions", "choices", "costs"), self._results(job), strict=True):
                table(f"{kind}/{job.action.name}.csv", ids, values[people].tolist())
        questions = [question.model_dump(mode="json", exclude_defaults=True) for question in data.questions]
        for name, content in (("questions", questions), ("models", [job.action for job in self.jobs])):
            (folder / f"{name}.json").write_bytes(pydantic_core.to_json(content, indent=1, exclude_none=True))

    def _results(self, job: ActionStudy) -> Any:
        text = job.study.client.send("GET", f"{job.study.path}/exports/predictions.csv").content.decode("utf-8-sig")
        rows = list(csv.DictReader(io.StringIO(text)))
        input_price, output_price = job.prices
        results = value, choice, cost = np.full((3, *self._data.answers.shape), np.nan)
        for row in sorted(rows, key=lambda row: int(row["version"])):
            cell = tuple(self.requests[int(row["person_id"])])
            value[cell] = choice[cell] = float(row["value"] or "nan")
            if row["distribution"]:
                choice[cell] = (
                    self._data.questions[cell[1]].scored[np.argmax(pydantic_core.from_json(row["distribution"]))].value
                )
            tokens = np.array([row["input_tokens"], row["output_tokens"]], float)
            cost[cell] = tokens @ [1 if input_price is None else input_price, output_price or 0]
        if (cost > 0).any():  # A prompt that was answered from the cache would cost as much as the others.
            cost[cost == 0] = cost[cost > 0].mean()
        return results
