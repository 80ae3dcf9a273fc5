"""Borrowing in the service, at scale and on CES: python -m benchmarks.fits CES_FOLDER [sqlite] [postgresql]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.large import PEOPLE, TIMES, fill, multiply
from benchmarks.support import DATABASES, assignment_load, deployed, timed
from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from tests.support import borrowing
from tests.support.servers import environment, eventually

QUESTIONS, EACH = 100, 30


def replay_ces(service):
    data = Dataset(Path(sys.argv[1]))
    crowd = scenarios.wave(data, None)
    questions = [each.written for each in data.questions]
    definition = {"id": "ces", "completes": 1000, "per_respondent": 10, "attributes": list(crowd.attributes)}
    definition["population"] = {"region": dict.fromkeys(crowd.attributes["region"].tolist(), 1)}
    study = service.api.client.create_study(definition | {"questions": questions})
    borrowing.interviewed(study, questions, crowd[np.random.default_rng(0).permutation(len(crowd))], range(1000))
    study.post("/close")
    saved = borrowing.fitted(study)["savings"]["completes"]
    with tempfile.TemporaryDirectory() as folder:
        requests = ({}, {"by": "party"}, {"weights": "raked"})
        live, again = np.hstack([borrowing.recomputed(study, folder, **each) for each in requests])
    print(f"  CES: {len(live)} estimates are within {np.abs(live - np.clip(again, 1, 2)).max():.0e} of the script's")
    print(f"  completes saved: {saved}", flush=True)


def one_fit(service, study):
    """As a worker runs it, from starting the process to the model and its gains."""
    began, command = time.perf_counter(), [sys.executable, "-m", "fieldwise.borrowing.refits", study.id]
    settings = environment(database_url=service.database_url) | {"OMP_NUM_THREADS": "1"}
    child = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.1f} s and {usage.ru_maxrss / 1024:.0f} MB"


def rate_meanwhile(service, study):
    """Short loads on another study take turns with the fit's process stopped and running."""
    other, worker = service.create(model=None), psutil.Process(service.worker.process.pid)
    key = other.create_key("field")
    study.exclude(["p0"], "to call for a fit")
    (fit,) = eventually(worker.children)
    alone, beside = [], []
    for _ in range(15):
        for change, rates in ((fit.suspend, alone), (fit.resume, beside)):
            change()
            rates.append(assignment_load(service.api, key, other.id, seconds=1).rate)
    assert fit.is_running()
    return statistics.mean(beside) / statistics.mean(alone)


for name in DATABASES:
    with deployed(name) as deployment:
        print(name)
        replay_ces(deployment)
        large = fill(deployment, QUESTIONS, EACH)
        large.post("/close")
        borrowing.fitted(large, 300)
        print(f"  a fit for {PEOPLE:,} people, {EACH} of {QUESTIONS} each: {one_fit(deployment, large)}")
        first, later = timed(large.estimates), timed(large.estimates, 5)
        plain = timed(lambda study=large: study.estimates(borrow=False), 5)
        print(f"  estimates: {first:.2f} s at first, then {later:.2f} s; {plain:.2f} s without borrowing", flush=True)
        multiply(deployment, large)
        print(f"  for {TIMES} times as many: {one_fit(deployment, large)}", flush=True)
        print(f"  assignment rate during that fit: {rate_meanwhile(deployment, large):.2f} of its own", flush=True)
