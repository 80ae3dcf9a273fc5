"""Estimates, assignments and dashboards with a million answers stored: python -m benchmarks.million"""

import statistics

import numpy as np

from benchmarks.support import DATABASES, assignment_load, deployed, meanwhile, megabytes, timed, upload
from tests.support.servers import ADMIN_KEY
from tests.support.studies import signed_in

PEOPLE, EACH, QUESTIONS, AT_ONCE = 100_000, 10, 68, 20_000
IDS = [f"q{n}" for n in range(QUESTIONS)]


def fill(study):
    """Each person answers ten questions, and every answer has its prediction."""
    rng = np.random.default_rng(0)
    for start in range(0, PEOPLE, AT_ONCE):
        asked = rng.random((AT_ONCE, QUESTIONS)).argsort(axis=1) < EACH
        y = rng.integers(1, 6, asked.shape)
        f = np.round(0.5 * y + 0.5 * rng.uniform(1, 5, asked.shape), 3)
        answers, predictions = (enumerate(np.where(asked, each.astype(str), "").tolist(), start) for each in (y, f))
        rows = ((f"p{n}", 18 + n % 60, f"r{n % 4}", *row) for n, row in answers)
        upload(study, "/responses/import", ("id", "age", "region", *IDS), rows)
        upload(study, "/predictions", ("id", *IDS), ((f"p{n}", *row) for n, row in predictions))


def measure(service):
    api, full = service.api, service.create(model="supplied")
    print(f"  loaded in {timed(lambda: fill(full)):.0f} s", flush=True)
    api.stop()  # so that nothing is in memory
    api.start()
    print(f"  the first estimates since the start: {timed(full.estimates):.2f} s")
    print(f"  plain estimates: {1000 * timed(full.estimates, 21):.0f} ms")
    full.estimates(by="region")  # which loads the attribute
    full.next_assignment("one more")
    print(
        f"  subgroup table, after a change: {timed(lambda: full.estimates(by='region')):.2f} s; {megabytes(api):.0f} MB"
    )

    http, _ = signed_in(api, ADMIN_KEY)
    http.timeout = 60

    def rate(study):
        return assignment_load(api, study.create_key("field"), study.id).rate

    def watched():
        with meanwhile(
            lambda _: http.get(f"/dashboard/studies/{full.id}", headers={"x-poll": "1"}).raise_for_status(),
            2,
            threads=10,
        ):
            return rate(full)

    runs = [(rate(service.create(model="supplied")), rate(full), watched()) for _ in range(3)]
    empty, stored, seen = (statistics.median(each) for each in zip(*runs, strict=True))
    print(f"  assignments a second: {empty:,.0f} in a new study, {stored:,.0f} ({stored / empty:.2f}) in the full one")
    print(f"  with ten dashboards open: {seen:,.0f} ({seen / stored:.2f})", flush=True)


for database in DATABASES:
    with deployed(database) as deployment:
        print(database)
        measure(deployment)
