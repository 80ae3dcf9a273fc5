"""Plans that are fielded with people whom they did not see: python -m benchmarks.plans CES_FOLDER TWIN2K_FOLDER

Each plan is made by the command from part of a survey's people. Its draft is then fielded over HTTP with the rest.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas

from benchmarks.support import deployed, timed
from fieldwise.imports.datasets import Dataset
from tests.support.servers import eventually
from tests.support.studies import at_once

PRICES = ["--minutes", "20", "--price", "5=1.5", "--price", "10=2.6", "--price", "20=6"]


def past_wave(folder, rows, weight, scratch):
    """Save some of a dataset's people: as a folder or, with weights, as one table."""
    tables = [
        pandas.read_csv(folder / name, dtype=str, keep_default_na=False) for name in ("answers.csv", "respondents.csv")
    ]
    if weight is not None:
        table = tables[0].merge(tables[1]).assign(weight=weight).iloc[rows]
        table.to_csv(scratch / "wave.csv", index=False)
        return scratch / "wave.csv"
    (scratch / "wave").mkdir()
    shutil.copy(folder / "questions.json", scratch / "wave")
    tables[0].iloc[rows].to_csv(scratch / "wave/answers.csv", index=False)
    tables[1].to_csv(scratch / "wave/respondents.csv", index=False)
    return scratch / "wave"


def planned(source, margins, scratch):
    options = [part for margin in margins for part in ("--margin", margin)]
    command = [sys.executable, "-m", "fieldwise", "plan", source, *PRICES, *options, "--json"]
    began = time.perf_counter()
    printed = subprocess.run(command, cwd=scratch, capture_output=True, check=True, env=os.environ).stdout
    return json.loads(printed), time.perf_counter() - began


def field(client, draft, data, rows, weight):
    study = client.create_study(draft | {"draft": False})
    ids = [question.id for question in data.questions]

    def interview(row):
        answers = dict(zip(ids, data.answers[row].tolist(), strict=True))
        profile = {"exclude": [name for name in ids if np.isnan(answers[name])]}
        profile |= {} if weight is None else {"weight": weight[row]}
        reply = study.next_assignment(f"p{row}", data.attributes[row], **profile)
        while reply["status"] == "assigned":
            given = {question["id"]: answers[question["id"]] for question in reply["questions"]}
            reply = study.next_assignment(f"p{row}", answers=given, answer_format="value")

    at_once(interview, rows[: draft["completes"]].tolist(), threads=4)
    study.post("/close")
    eventually(lambda: study.status()["borrowing"]["current"], 120)
    return study


def widest(study, where):
    spans = {
        question["id"]: np.ptp([option["value"] for option in question["options"]])
        for question in study.get()["questions"]
    }
    as_shares = [question["id"] for question in study.get()["questions"] if question.get("report") == "shares"]
    rows = study.estimates(where=where, weights="auto")
    margins = [
        (row["ci_high"] - row["ci_low"]) / 2 / spans[row["question_id"]]
        for row in rows
        if row["question_id"] not in as_shares
    ]
    rows = study.estimates(where=where, weights="auto", shares=True, question=as_shares) if as_shares else []
    return max(margins + [(row["ci_high"] - row["ci_low"]) / 2 for row in rows])


def check(client, name, folder, seen, margins, is_weighted=False):
    data = Dataset(folder)
    order = np.random.default_rng(0).permutation(len(data.ids))
    # These stand for raking: people with less schooling are too few, and there is some spread besides.
    is_scarce = np.array([person["education"].startswith(("High", "No ")) for person in data.attributes])
    weight = (1 + is_scarce) * np.random.default_rng(1).lognormal(0, 0.4, len(order)) / 1.3 if is_weighted else None
    with tempfile.TemporaryDirectory() as scratch:
        plan, seconds = planned(past_wave(folder, order[:seen], weight, Path(scratch)), margins, scratch)
    cheapest = plan["cheapest"]
    assert cheapest["completes"] <= len(order) - seen, f"too few people are left for {cheapest}"
    study = field(client, plan["draft"], data, order[seen:], weight)
    minutes = study.status()["interviews"]["planned_seconds"] / 60
    print(f"{name}, planned on {seen:,} people in {seconds:.0f} s: {cheapest}")
    print(f"Its core is {plan['core']}, and it was fielded at {minutes:.1f} minutes.")
    for promise in plan["promises"]:
        reached = widest(study, promise["where"])
        who = " and ".join(promise["where"]) or "everyone"
        print(
            f"  {who}: promised {promise['margin']:.4f}, reached {reached:.4f}, or {reached / promise['margin']:.2f}",
            flush=True,
        )
    study.delete("")


ces, twin = map(Path, sys.argv[1:3])
with tempfile.TemporaryDirectory() as folder:
    print(f"A plan for all of CES: {timed(lambda: planned(ces.resolve(), ['0.03', 'region:West=0.06'], folder)):.0f} s")
with deployed("sqlite") as service:
    check(service.api.client, "CES", ces, 2000, ["0.03", "region:West=0.065"])
    check(service.api.client, "CES as a weighted table", ces, 2000, ["0.035", "gender:Woman=0.05"], is_weighted=True)
    check(service.api.client, "Twin-2K", twin, 800, ["0.055", "gender:Female=0.08"])
