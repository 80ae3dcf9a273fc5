"""A raked table book of 200 questions by 31 columns: python -m benchmarks.tables [sqlite] [postgresql] [tenfold]"""

import re
import sys
import time
from pathlib import Path

from benchmarks.large import PEOPLE, TIMES, fill, multiply
from benchmarks.support import DATABASES, deployed
from tests.support import borrowing

REQUEST = {"banner": [f"a{n}" for n in range(5)], "margin": [f"a{n}:v{v}={v + 3}" for n in range(3) for v in range(6)]}


def measure(service, study, people, routes):
    """In a process that has just started, so that the time to read the study is counted."""
    service.api.kill()
    service.api.start()
    for route in routes:
        began = time.perf_counter()
        service.api.client.send("GET", study.path + route, params=REQUEST)
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{service.api.process.pid}/status").read_text())[1])
        print(
            f"  {people:,} people, {route}: {time.perf_counter() - began:.1f} s, peak {peak / 1024:.0f} MB", flush=True
        )


for name in DATABASES:
    with deployed(name) as deployment:
        print(name)
        large = fill(deployment, 200, 40)
        large.post("/close")
        borrowing.fitted(large, 300)
        measure(deployment, large, PEOPLE, ["/tables", "/tables", "/exports/tables.xlsx"])
        if "tenfold" in sys.argv:
            multiply(deployment, large)
            measure(deployment, large, TIMES * PEOPLE, ["/tables"])
