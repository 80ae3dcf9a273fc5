"""Respondents' waits while a firm's analysts work: python -m benchmarks.isolation [sqlite] [postgresql]

Fifty analysts read without a pause, twelve downloads are stalled, and an import and a fit are under way throughout.
"""

import itertools
import multiprocessing
import re
import socket
import time
from collections import Counter
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import psutil

from benchmarks.large import fill
from benchmarks.support import DATABASES, SECONDS, deployed, meanwhile, upload
from fieldwise.client import ApiError
from tests.support.servers import ADMIN_KEY, eventually
from tests.support.studies import at_once, signed_in

READS = (
    "estimates",
    "estimates?by=a0",
    "status",
    "tables?banner=a1",
    "differences?where=a2:v1",
    "exports/topline.xlsx",
)


def respondents(url, study_id, seconds):
    """Each page's time, in four browsers and a platform at once, and the status of every call."""
    times, statuses, people, end = [], Counter(), itertools.count(), time.monotonic() + seconds

    def browse(number):
        with httpx.Client(base_url=url, timeout=60) as http:

            def send(method, path, **more):
                time.sleep(0.2)
                reply = http.request(method, path, **more)
                statuses[reply.status_code] += 1
                times.extend([reply.elapsed.total_seconds()] * path.startswith("/s/"))
                return reply

            while time.monotonic() < end:
                person = f"{seconds}-{next(people)}"
                if not number:
                    call = {"headers": {"authorization": f"Bearer {ADMIN_KEY}"}, "params": {"respondent_id": person}}
                    units = send("POST", f"/v1/studies/{study_id}/next-assignment", **call).json()["units"]
                    send("POST", f"/v1/studies/{study_id}/responses", json={"answers": dict.fromkeys(units, 2)}, **call)
                    continue
                send("GET", link := f"/s/{study_id}?respondent_id={person}")
                reply = send("POST", link, data={"consent": "yes"})
                while reply.status_code == 303:
                    page = send("GET", link).text
                    form = dict(re.findall(r'<input[^>]* name="([^"]+)"[^>]* value="([^"]+)"', page))
                    reply = send("POST", link, data=form)
                statuses["finished"] += "answers are saved" in reply.text

    at_once(browse, range(5))
    return times, statuses


def fielded(service, study, seconds):
    """In a process of its own, so that the analysts' threads here do not count against the service."""
    with multiprocessing.get_context("spawn").Pool(1) as process:
        times, statuses = process.apply(respondents, (service.api.url, study.id, seconds))
    p50, p99, most = 1000 * np.percentile(times, [50, 99, 100])
    return f"{len(times):,} pages, p50 {p50:.0f} ms, p99 {p99:.0f} ms, longest {most:.0f} ms; {dict(statuses)}"


def stall(stack, service, study):
    line = stack.enter_context(socket.socket())
    line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    line.connect(("127.0.0.1", service.api.port))
    head = f"GET {study.path}/exports/answers-long.csv HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {ADMIN_KEY}"
    line.sendall(f"{head}\r\n\r\n".encode())


def measure(service):
    large, live, loading = fill(service, 100, 30), service.create(per_respondent=3, link={}), service.create(model=None)
    studies, replies, fitting = [large, live, loading], Counter(), []
    print(f"  alone: {fielded(service, live, 5)}", flush=True)
    dashboard, _ = signed_in(service.api, ADMIN_KEY)
    worker, files = psutil.Process(service.worker.process.pid), itertools.count()

    def read(number):
        study, route = studies[0 if number < 30 else number % 3], READS[number % len(READS)]
        http, path = (service.api.client.http, f"{study.path}/{route}")
        if number % 10 == 9:
            http, path = dashboard, f"/dashboard/studies/{study.id}"
        with suppress(httpx.TransportError):  # the service is stopped at the end
            replies[
                http.get(path if study is large else re.sub(r"=a\d", "=region", path), timeout=300).status_code
            ] += 1

    def load(_):
        batch = next(files)
        with suppress(ApiError):
            upload(loading, "/responses/import", ["id", "q0", "q1"], ([f"{batch}-{n}", 1, 2] for n in range(5000)))

    def refit(_):
        fitting.append(bool(worker.children()))
        if not fitting[-1]:
            large.exclude([f"p{len(fitting)}"], "to call for another fit")

    with ExitStack() as stack:
        for _ in range(12):
            stall(stack, service, large)
        large.post("/close")  # so that each change calls for a fit at once
        large.exclude(["p0"], "to call for a fit")
        eventually(worker.children, 200)
        imports = stack.enter_context(meanwhile(load, 0))
        stack.enter_context(meanwhile(read, 0.01, threads=50))
        with meanwhile(refit, 1):
            print(f"  under load: {fielded(service, live, 4 * SECONDS)}")
        print(f"  meanwhile: reads {dict(replies)}, {len(imports)} imports, a fit {np.mean(fitting):.0%} of the time")
        service.api.kill()  # and not wait for all that is queued


if __name__ == "__main__":
    for name in DATABASES:
        print(name)
        with deployed(name) as deployment:
            measure(deployment)
