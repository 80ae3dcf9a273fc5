"""What the benchmarks share: a service on each database, and load from wrk on loopback."""

import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.model import ScriptedModel
from tests.support.servers import Fieldwise, Postgres, Redis
from tests.support.studies import scale

SECONDS = int(os.environ.get("BENCHMARK_SECONDS", 10))
DATABASES = [name for name in ("sqlite", "postgresql") if name in sys.argv] or ["sqlite", "postgresql"]


@dataclass
class Deployment:
    api: Fieldwise
    worker: Fieldwise
    model: ScriptedModel
    database_url: str

    def create(self, questions=68, **more):
        definition = {
            "id": f"s{secrets.token_hex(4)}",
            "budget": 10**8,
            "attributes": ["age", "region"],
            "model": "slow",
        }
        definition |= {"questions": [scale(f"q{n}") for n in range(questions)], "llm_budget": {"calls": 10**9}}
        return self.api.client.create_study(definition | more)


@contextmanager
def deployed(database, model_settings="concurrency = 64"):
    """SQLite with its worker in the process, or PostgreSQL (fsync on), Redis and a worker process.

    The model's endpoint takes one second to reply.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = stack.enter_context(ScriptedModel())
        model.delay = 1
        (folder / "fieldwise.toml").write_text(
            f'[models.slow]\nmodel = "slow"\nbase_url = "{model.url}"\n{model_settings}'
        )
        if database == "sqlite":
            url = f"sqlite:///{folder}/fieldwise.db"
            api = worker = stack.enter_context(Fieldwise(folder, "serve", database_url=url))
        else:
            url = stack.enter_context(Postgres(durable=True)).new_database()
            settings = {"database_url": url, "redis_url": stack.enter_context(Redis()).url}
            api = stack.enter_context(Fieldwise(folder, "serve", "--no-worker", **settings))
            worker = stack.enter_context(Fieldwise(folder, "worker", **settings))
        yield Deployment(api, worker, model, url)


@dataclass
class Load:
    rate: float
    p50: float
    p99: float
    errors: int

    def __str__(self):
        return f"{self.rate:,.0f} a second, p50 {self.p50:.1f} ms, p99 {self.p99:.0f} ms, {self.errors} errors"


def _wrk(*arguments, connections, seconds):
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency", "--timeout", "20s", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def milliseconds(percentile):
        number, unit = re.search(rf" {percentile}%\s+([\d.]+)(\w+)", report).groups()
        return float(number) * {"us": 0.001, "ms": 1, "s": 1000}[unit]

    errors = sum(int(n) for n in re.findall(r"(?:responses:|connect|read|write|timeout) (\d+)", report))
    return Load(float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1]), milliseconds(50), milliseconds(99), errors)


def health_load(api, seconds=SECONDS):
    return _wrk(f"{api.url}/healthz", connections=64, seconds=seconds)


def assignment_load(api, key, *study_ids, connections=64, seconds=SECONDS):
    headers = ["-H", f"authorization: Bearer {key}", "-H", "content-type: application/json"]
    script = ["-s", str(Path(__file__).with_name("load.lua")), api.url, "--", secrets.token_hex(4), *study_ids]
    return _wrk(*headers, *script, connections=connections, seconds=seconds)


def megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def upload(study, route, header, rows):
    text = "\n".join(",".join(map(str, row)) for row in (header, *rows))
    return study.client.send("POST", study.path + route, files={"file": text.encode()}).json()


def timed(action, times=1):
    """The median, in seconds."""
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


@contextmanager
def meanwhile(action, every, threads=1):
    """Repeats the action in the background, and gives a list of how long each took."""
    stopping, seconds = threading.Event(), []

    def repeat(number):
        stopping.wait(every * number / threads)
        while not stopping.is_set():
            seconds.append(timed(lambda: action(number)))
            stopping.wait(every)

    with ThreadPoolExecutor(threads) as pool:
        running = pool.map(repeat, range(threads))
        try:
            yield seconds
        finally:
            stopping.set()
        list(running)
