import json
import os
import secrets
import shutil
import subprocess
import tarfile
import zlib
from contextlib import ExitStack

import httpx
import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from playwright.sync_api import sync_playwright

from fieldwise import logs
from fieldwise.borrowing import stored
from fieldwise.client import Client
from fieldwise.db.migrate import migrate
from fieldwise.records import check
from fieldwise.records.chance import Randomness
from fieldwise.records.store import Store
from fieldwise.replay.field import in_background
from fieldwise.server import Server
from fieldwise.settings import Model, Settings
from tests.support import servers
from tests.support.clock import Clock
from tests.support.model import ScriptedModel
from tests.support.studies import scale

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
hypothesis_settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("FIELDWISE_")]:
    del os.environ[name]  # so that no test can reach a developer's own database or model

logs.configure("info")


@pytest.fixture(scope="session", autouse=True)
def logger():
    """A logger keeps the stream that it first finds, which must not be one that `capsys` will close."""
    logs.log.bind()


def needs(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def postgres():
    needs(servers.postgres_programs(), "PostgreSQL")
    with servers.Postgres() as server:
        yield server


@pytest.fixture
def redis_server():
    needs(shutil.which("redis-server"), "Redis")
    with servers.Redis() as server:
        yield server


@pytest.fixture(scope="session")
def shared():
    if not servers.SHARED.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return servers.SHARED


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/fieldwise.db"
    return request.getfixturevalue("postgres").new_database()


class Service:
    """The whole service, with its worker, in this process and behind a real socket."""

    def __init__(self, stack, folder, **settings):
        self.clock = Clock()
        self.store = Store(Settings(admin_key=servers.ADMIN_KEY, routers=folder, **settings), self.clock)
        migrate(self.store.database)
        self.server = Server(self.store, "127.0.0.1", 0, with_worker=True)
        self.url = stack.enter_context(in_background(self.server))
        self.client = stack.enter_context(Client(self.url, servers.ADMIN_KEY))

    def create(self, *questions, budget=1000, **definition):
        questions = questions or [scale("a"), scale("b")]
        return self.client.create_study(
            {"id": f"s{secrets.token_hex(4)}", "budget": budget, "questions": questions, **definition}
        )

    def add_model(self, endpoint, **settings):
        name = f"m{secrets.token_hex(4)}"
        self.store.settings.models[name] = Model(
            **{"model": "scripted", "base_url": endpoint and endpoint.url, **settings}
        )
        return name

    def with_key(self, study, role):
        return Client(self.url, study.create_key(role)).study(study.id)


@pytest.fixture(scope="session")
def sqlite_service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with ExitStack() as stack:
        yield Service(stack, folder, database_url=f"sqlite:///{folder}/fieldwise.db")


@pytest.fixture(scope="session")
def postgresql_service(tmp_path_factory, postgres):
    needs(shutil.which("redis-server"), "Redis")
    with ExitStack() as stack:
        redis_url = stack.enter_context(servers.Redis()).url
        yield Service(
            stack, tmp_path_factory.mktemp("service"), database_url=postgres.new_database(), redis_url=redis_url
        )


def checked(running, request):
    """Give a test the service, with a seed of its own and a clock that stands still.

    Whatever the test did, the stored statistics and money must match the rows afterwards.
    """
    seed = zlib.crc32(f"{os.environ.get('TEST_SEED', '')}{request.node.name}".encode())
    running.store.chance = Randomness(0 if "seeded_draws" in request.fixturenames else seed)
    running.clock.reset()
    if "model" in request.fixturenames:
        running.clock.run()
    yield running
    wrong = []
    for study in running.client.studies():
        with running.store.read(study["id"]) as reader:
            wrong += check.differences(reader)
        running.client.study(study["id"]).delete("")
    assert wrong == []


@pytest.fixture(params=["sqlite", "postgresql"])
def service(request):
    yield from checked(request.getfixturevalue(f"{request.param}_service"), request)


@pytest.fixture
def local(sqlite_service, request):
    """For tests in which the database plays no part that `service` tests do not already cover."""
    yield from checked(sqlite_service, request)


@pytest.fixture
def model():
    with ScriptedModel() as endpoint:
        yield endpoint


@pytest.fixture
def real_model(shared):
    """The base URL of a small real model on loopback."""
    needs(shutil.which("micromamba"), "micromamba")
    port = servers.free_port()
    url = f"http://127.0.0.1:{port}"
    command = [shared / "tools/local-llm", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def has_started():
        return server.poll() is not None or (servers.listening(port) and httpx.get(f"{url}/health").is_success)

    try:
        servers.eventually(has_started, 600, 0.5)
        assert server.poll() is None
        yield f"{url}/v1"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    needs(path, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def npm_file(pytestconfig, worker_id):
    """A file of an npm package, by its URL on a CDN."""
    needs(shutil.which("npm"), "npm")
    cache = pytestconfig.cache.mkdir(f"npm-{worker_id}")

    def read(url):
        package, _, name = httpx.URL(url).path[1:].partition("/")
        archive = cache / f"{package.replace('@', '-')}.tgz"
        if not archive.exists():
            needs(subprocess.run(["npm", "pack", package], cwd=cache, capture_output=True).returncode == 0, package)
        with tarfile.open(archive) as files:
            return files.extractfile(f"package/{name}").read()

    return read


@pytest.fixture
def survey_core(npm_file, tmp_path):
    """Runs a JavaScript function of SurveyJS's own library and some data, and gives its result."""
    library = tmp_path / "survey.core.js"
    library.write_bytes(npm_file("/survey-core@2.5.38/survey.core.min.js"))

    def run(function, data):
        script = f"""const data = JSON.parse(require("fs").readFileSync(0));
            console.log(JSON.stringify(({function})(require(process.argv[1]), data)))"""
        result = subprocess.run(["node", "-e", script, library], input=json.dumps(data), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def seeded_draws(monkeypatch):
    """Give a test the same draws in every run, whatever TEST_SEED is, for a figure that one field cannot pin down.

    Fits for borrowing are kept from steering the draws, since no seed decides when a worker finishes one.
    """
    monkeypatch.setattr(stored, "gains", lambda source: None)
