"""Real servers on loopback, for tests and benchmarks. Each stops only the processes that it started."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psycopg

from fieldwise.client import Client

ADMIN_KEY = "an-admin-key-for-tests"
SHARED = Path(__file__).parents[3] / "shared"

PATIENCE = 120
"""Seconds to wait for what must happen. It is long so that a busy machine passes, and costs a passing test nothing."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=PATIENCE, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} seconds"
        time.sleep(every)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def postgres_programs():
    """Debian keeps them off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).resolve().parent


class Process:
    stop_signal = signal.SIGTERM
    process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            # A server that never became ready is still running, and nothing else would stop it.
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self, how=None):
        if self.process is None:
            return None
        if self.process.poll() is None:
            self.process.send_signal(how or self.stop_signal)
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)


class Postgres(Process):
    stop_signal = signal.SIGINT

    def __init__(self, durable=False):
        self.folder, self.port, self.durable = Path(tempfile.mkdtemp(prefix="fieldwise-pg")), free_port(), durable
        self.user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
        if self.user:
            shutil.chown(self.folder, "nobody")
        command = [postgres_programs() / "initdb", "-N", "-A", "trust", "-U", "postgres", "-E", "UTF8", self.folder]
        subprocess.run(command, check=True, capture_output=True, cwd="/", **self.user)

    def start(self):
        command = [
            postgres_programs() / "postgres",
            "-D",
            self.folder,
            "-p",
            str(self.port),
            "-h",
            "127.0.0.1",
            "-k",
            "",
        ]
        self.process = subprocess.Popen(
            command + ["-F"] * (not self.durable), stderr=subprocess.DEVNULL, cwd="/", **self.user
        )
        eventually(self._answers)

    def _answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Redis(Process):
    def __init__(self):
        self.port = free_port()
        self.url, self.socket = f"redis://127.0.0.1:{self.port}/0", f"{tempfile.gettempdir()}/redis-{self.port}.sock"

    def start(self):
        command = ["redis-server", "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        command += ["--unixsocket", self.socket]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(lambda: listening(self.port))


class PgBouncer(Process):
    """In transaction mode, with fewer sessions than the service has connections."""

    def __init__(self, postgres, folder):
        self.port, self.postgres, self.file = free_port(), postgres, Path(folder) / "pgbouncer.ini"
        self.file.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            "[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 6\nserver_round_robin = 1\n"
        )

    def start(self):
        command = [pgbouncer(), "-q", *["-u", "nobody"] * (os.geteuid() == 0), self.file]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(lambda: listening(self.port))

    def in_front_of(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    stop_signal = signal.SIGKILL


def pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Caddy(Process):
    """With the documented settings, on plain HTTP and with no admin port."""

    def __init__(self, upstream_port, folder):
        self.port, self.folder = free_port(), Path(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        site = f"{self.url} {{\n bind 127.0.0.1\n reverse_proxy 127.0.0.1:{upstream_port}\n}}\n"
        (self.folder / "Caddyfile").write_text("{\n admin off\n}\n" + site)

    def start(self):
        own = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(self.folder))
        self.process = subprocess.Popen(
            ["caddy", "run"], cwd=self.folder, env=os.environ | own, stderr=subprocess.DEVNULL
        )
        eventually(lambda: listening(self.port))

    stop_signal = signal.SIGKILL


def environment(**settings):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("FIELDWISE_")}
    return clean | {f"FIELDWISE_{name.upper()}": str(value) for name, value in settings.items() if value}


def run_command(*arguments, cwd=None, **settings):
    command = [sys.executable, "-m", "fieldwise", *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, cwd=cwd, timeout=1800)


class Fieldwise(Process):
    """`fieldwise serve` or `fieldwise worker`, as its own process."""

    def __init__(self, folder, *arguments, preexec_fn=None, **settings):
        self.port, self.folder, self.serves, self.preexec_fn = free_port(), folder, arguments[0] == "serve", preexec_fn
        self.url, self.log = f"http://127.0.0.1:{self.port}", Path(folder) / f"{self.port}.log"
        self.command = [sys.executable, "-m", "fieldwise", *arguments, *["--port", str(self.port)] * self.serves]
        self.env = environment(**{"admin_key": ADMIN_KEY, **settings})
        self.client = Client(self.url, ADMIN_KEY)

    def start(self):
        with self.log.open("a") as log:
            earlier = log.tell()
            self.process = subprocess.Popen(
                self.command, env=self.env, cwd=self.folder, stdout=log, stderr=log, preexec_fn=self.preexec_fn
            )

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            if not self.serves:
                return b"Worker started" in self.log.read_bytes()[earlier:]
            return listening(self.port) and httpx.get(f"{self.url}/healthz").is_success

        eventually(ready)
