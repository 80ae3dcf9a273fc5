"""200 studies at once, against /healthz: python -m benchmarks.studies [sqlite|postgresql]"""

from benchmarks.support import DATABASES, SECONDS, assignment_load, deployed, health_load
from tests.support.servers import ADMIN_KEY

for database in DATABASES:
    with deployed(database) as service:
        studies = [service.create() for _ in range(200)]
        # With no predictions due, since they would slow /healthz and flatter the ratio.
        health = health_load(service.api, 4).rate
        ids = [study.id for study in studies]
        assignment_load(service.api, ADMIN_KEY, *ids, seconds=20)  # until each has been loaded, and predicted for
        before = len(service.model.calls)
        load = assignment_load(service.api, ADMIN_KEY, *ids)
        calls, statuses = len(service.model.calls) - before, [study.status() for study in studies]
        served, predicted = ([status[name] for status in statuses] for name in ("counted", "predictions_done"))
        print(f"{database}\n  /healthz: {health:,.0f} a second")
        print(f"  200 studies: {load}; {load.rate / health:.2f} of /healthz")
        print(f"  each got {min(served)} to {max(served)} assignments")
        print(
            f"  {calls / SECONDS:.0f} predictions a second, of 64 possible; {min(predicted)} to {max(predicted)} each"
        )
