"""A pool of 100,000 people, imported while next-assignment is called: python -m benchmarks.imports"""

import secrets
from functools import partial

from benchmarks.support import DATABASES, deployed, meanwhile, peak_megabytes, timed, upload

NAMES = [f"attribute{n}" for n in range(12)]
ROWS = [(f"person{n}", *(f"level {n % (3 + k)}" for k in range(len(NAMES)))) for n in range(100_000)]

for database in DATABASES:
    with deployed(database) as service:
        study = service.create(attributes=NAMES)
        with meanwhile(lambda _, study=study: study.next_assignment(secrets.token_hex(8)), 0.05) as waits:
            seconds = timed(partial(upload, study, "/pool", ("id", *NAMES), ROWS))
        print(
            f"{database}: {seconds:.1f} s, {peak_megabytes(service.api):.0f} MB; {len(waits)} assignments meanwhile, "
            f"median {1000 * sorted(waits)[len(waits) // 2]:.0f} ms, longest {1000 * max(waits):.0f} ms"
        )
