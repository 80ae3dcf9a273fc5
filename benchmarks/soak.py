"""Memory over ten minutes of assignments, answers and reports: python -m benchmarks.soak [sqlite|postgresql]"""

import random
import secrets

from benchmarks.support import DATABASES, SECONDS, assignment_load, deployed, meanwhile, megabytes
from tests.support.studies import ask

MINUTES = SECONDS  # ten by default


def soak(service):
    study = service.create(lease_seconds=120)
    key = study.create_key("field")
    with (
        meanwhile(lambda _: ask(study, secrets.token_hex(8), random.randint(1, 5), {"age": 30}), 0.01, threads=4),
        meanwhile(lambda _: (study.estimates(), study.status()), 2),
    ):
        for minute in range(1, MINUTES + 1):
            load = assignment_load(service.api, key, study.id, seconds=60)
            print(
                f"  {minute}: API {megabytes(service.api):.0f} MB, worker {megabytes(service.worker):.0f} MB; {load}",
                flush=True,
            )


for database in DATABASES:
    with deployed(database) as deployment:
        print(database)
        soak(deployment)
