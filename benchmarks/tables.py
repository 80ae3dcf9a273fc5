"""A raked book of 200 questions by 31 columns, and the pages: python -m benchmarks.tables [sqlite] [tenfold]"""

import re
import sys
import time
from pathlib import Path

from benchmarks.large import PEOPLE, TIMES, fill, multiply
from benchmarks.support import DATABASES, deployed, timed
from tests.support import borrowing
from tests.support.servers import ADMIN_KEY
from tests.support.studies import signed_in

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


def modelled(study):
    """What modelling adds, with the study in memory. Each is the median of three."""

    def seconds(route, **more):
        return timed(lambda: study.client.send("GET", study.path + route, params=REQUEST | more), 3)

    for route in ("/tables", "/exports/tables.xlsx"):
        print(f"  {route}: {seconds(route):.1f} s ordinary, {seconds(route, modelled=True):.1f} s modelled", flush=True)
    print(f"  one question: {seconds('/tables', question='q7', modelled=True):.1f} s modelled", flush=True)
    print(f"  /modelled-check: {seconds('/modelled-check'):.1f} s", flush=True)


def dashboard(service, study):
    """Each page's first visit, and the slowest of five more with a change to the data before each."""
    http, path = signed_in(service.api, ADMIN_KEY)[0], f"/dashboard/studies/{study.id}"
    columns = "&".join(f"banner={name}" for name in REQUEST["banner"])
    pages = "/questions", "/questions?where=a0:v1", f"/question?id=q7&{columns}", f"/tables?{columns}"
    for page in ("", *pages, "/people", "/data", "/questionnaire", "/settings", "/manage"):
        times = []
        for count in range(6):
            study.respond("p1", {}, attributes={"a9": f"v{count}"})
            times.append(timed(lambda page=page: http.get(path + page, timeout=60).raise_for_status()))
        print(f"  page {page[:24] or '/'}: {times[0]:.2f} s at first, then at most {max(times[1:]):.2f} s", flush=True)


for name in DATABASES:
    with deployed(name) as deployment:
        print(name)
        large = fill(deployment, 200, 40)
        large.post("/close")
        borrowing.fitted(large, 300)
        measure(deployment, large, PEOPLE, ["/tables", "/tables", "/exports/tables.xlsx"])
        modelled(large)
        dashboard(deployment, large)
        if "tenfold" in sys.argv:
            multiply(deployment, large)
            measure(deployment, large, TIMES * PEOPLE, ["/tables"])
            modelled(large)
