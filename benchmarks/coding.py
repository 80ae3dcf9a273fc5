"""The error and the coverage of coded questions: python -m benchmarks.coding error|coverage [RUNS]"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from fieldwise import logs
from tests.conftest import Service
from tests.support import coding
from tests.support.servers import SHARED

SETTINGS = ("whole", "with_bias", "people_alone", "arriving", "rotating")
CASES = ("ANES", "ANES, codes at random", "ANES, codes of other answers", "Made up", "Made up, codes at random")


@contextmanager
def running():
    logs.configure("error")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        yield Service(stack, folder, database_url=f"sqlite:///{folder}/fieldwise.db")


def error_of(runs, case):
    rng = np.random.default_rng(0)
    crowd = coding.anes(SHARED, rng) if case.startswith("ANES") else coding.made_up(1500, rng)

    def changed(crowd):
        if case.endswith("other answers"):
            others = crowd[rng.permutation(len(crowd.texts))]
            return replace(crowd, model=others.model, unsure=others.unsure)
        return coding.useless(crowd, rng) if case.endswith("random") else crowd

    with running() as service:
        ratios = coding.error_ratios(service, crowd, [150, 300], runs, changed)
    errors = ratios.std(axis=0) / np.sqrt(runs)
    return f"{case}: " + ", ".join(f"{mean:.3f} (se {se:.3f})" for mean, se in zip(ratios.mean(0), errors, strict=True))


def coverage_of(runs, case):
    data, setting = case
    rng = np.random.default_rng(1)
    population = coding.anes(SHARED, rng) if data == "ANES" else coding.made_up(50_000, rng)
    with running() as service:
        coverage = coding.Coverage(service, population, rng)
        for _ in range(runs):
            getattr(coverage, setting)()
    held = {name: np.array(by_run, float) for name, by_run in coverage.held.items()}
    return "\n".join(
        f"{data}, {name}: {np.nanmean(one):.1%}, lowest code {np.nanmean(one, axis=0).min():.0%}, "
        f"no interval {np.isnan(one).mean():.1%}"
        for name, one in held.items()
    )


if __name__ == "__main__":
    runs = int(sys.argv[2]) if sys.argv[2:] else 300
    by_setting = [(data, setting) for data in ("ANES", "Made up") for setting in SETTINGS]
    measure, cases = {"error": (error_of, CASES), "coverage": (coverage_of, by_setting)}[sys.argv[1]]
    with ProcessPoolExecutor() as processes:
        for line in processes.map(partial(measure, runs), cases):
            print(line, flush=True)
