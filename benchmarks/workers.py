"""One worker, an endpoint that takes a second, and a million predictions wanted: python -m benchmarks.workers"""

import time

import psutil

from benchmarks.support import DATABASES, deployed, meanwhile, peak_megabytes, upload

SECONDS = 30

for database in DATABASES:
    for limit in ("", "requests_per_minute = 60"):
        with deployed(database, f"concurrency = 64\n{limit}") as service:
            study = service.create(pool_size=15_000, adaptive_pool=False)
            upload(study, "/pool", ("id", "age", "region"), ((n, 18 + n % 60, f"r{n}") for n in range(15_000)))
            time.sleep(25)  # until the planner has filled the queue
            process, active = psutil.Process(service.worker.process.pid), []
            process.cpu_percent()
            with meanwhile(lambda _, active=active, model=service.model: active.append(model.active), 0.01):
                time.sleep(SECONDS)
            print(
                f"{database} {limit}: {sum(active) / len(active) / 64:.0%} of 64 busy, {process.cpu_percent():.1f}% "
                "of a "
                f"core, {peak_megabytes(service.worker):.0f} MB, {study.status()['predictions_pending']:,} wanted",
                flush=True,
            )
