"""Coded questions: python -m benchmarks.coding error|coverage [RUNS], or speed [ANSWERS]"""

import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from fieldwise import logs
from tests.conftest import Service
from tests.support import coding
from tests.support.servers import ADMIN_KEY, SHARED
from tests.support.studies import signed_in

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


def speed(size):
    """Time each step once, on a closed study that has so many answers under 70 codes."""
    crowd = coding.made_up(size, np.random.default_rng(0), added=0.002, chances=0.4 / np.arange(1, 71))
    truth = crowd.truth

    def timed(name, action, times=1):
        began = time.perf_counter()
        for _ in range(times):
            action()
        print(f"{name}: {(time.perf_counter() - began) / times:.3f} s", flush=True)

    with running() as service:
        study = coding.opened(service, crowd.texts, codes=crowd.codes, columns={"region": crowd.group})
        study.post("/close")
        http, csrf = signed_in(service, ADMIN_KEY)
        address = f"/dashboard/studies/{study.id}/check"
        pages = []

        def on_the_page():
            person = re.search(r'name="respondent_id" value="(\w+)"', pages[-1])[1]
            fields = {"question_id": "why", "respondent_id": person, "code": truth[int(person[1:])] or "none"}
            pages.append(http.post(address, data=csrf | fields).text)

        timed("Supply the codes", partial(crowd.supply_to, study))
        timed("The first 300 checks, in one call", partial(coding.check, study, truth, 300))
        timed("A check, by the API", partial(coding.check, study, truth, 1), 20)
        pages.append(http.get(address).text)
        timed("A check, on the page", on_the_page, 20)
        timed("A table of four columns", partial(study.get, "/tables", question="why", banner="region"))
        timed("The export of codes", partial(service.client.send, "GET", f"{study.path}/exports/codes.csv"))


if __name__ == "__main__" and sys.argv[1] == "speed":
    speed(int(sys.argv[2]) if sys.argv[2:] else 1500)
elif __name__ == "__main__":
    runs = int(sys.argv[2]) if sys.argv[2:] else 300
    by_setting = [(data, setting) for data in ("ANES", "Made up") for setting in SETTINGS]
    measure, cases = {"error": (error_of, CASES), "coverage": (coverage_of, by_setting)}[sys.argv[1]]
    with ProcessPoolExecutor() as processes:
        for line in processes.map(partial(measure, runs), cases):
            print(line, flush=True)
