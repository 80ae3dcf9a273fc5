"""The service behind real Caddy and PgBouncer."""

import shutil
from contextlib import ExitStack

import httpx
import psutil
import psycopg

from fieldwise.client import Client
from tests.conftest import Service, needs
from tests.support import interviews, servers
from tests.support.servers import ADMIN_KEY, Caddy, PgBouncer
from tests.support.studies import at_once, exported, send


def test_interviews_run_behind_pgbouncer_in_transaction_mode(postgres, tmp_path):
    needs(servers.pgbouncer(), "PgBouncer")
    with ExitStack() as stack:
        url = stack.enter_context(PgBouncer(postgres, tmp_path)).in_front_of(postgres.new_database())
        service = Service(stack, tmp_path, database_url=url)
        studies = [interviews.tracker(service) for _ in range(3)]
        ends = at_once(lambda n: interviews.interview(studies[n % 3], n)[1]["status"], range(30))
        assert set(ends) == {"finished"}
        assert send(studies[0], "id,sex\n" + "\n".join(f"p{n},f" for n in range(50)), "/pool")["people"] == 50
        assert at_once(lambda study: len(exported(study, "answers-wide")), studies * 4) == [10] * 12
        with service.store.database.read() as ours, psycopg.connect(url) as theirs:
            assert ours.exec_driver_sql("SHOW enable_seqscan").scalar() == "off"
            assert theirs.execute("SHOW enable_seqscan").fetchone() == ("on",)


def test_pages_calls_and_downloads_work_behind_caddy(local, tmp_path):
    needs(shutil.which("caddy"), "Caddy")
    port, study = httpx.URL(local.url).port, local.create(link={"complete_url": "https://panel.example/done"})
    with Caddy(port, tmp_path) as caddy, httpx.Client(base_url=caddy.url) as browser:
        link, behind = f"/s/{study.id}?respondent_id=r", Client(caddy.url, ADMIN_KEY).study(study.id)
        browser.get(link)
        assert browser.post(link, data={"consent": "yes"}, follow_redirects=True).url == caddy.url + link
        reply = behind.next_assignment("r")
        behind.respond("r", {reply["unit"]: 2})
        assert browser.get(link).headers["location"] == "https://panel.example/done"
        assert [row["value"] for row in exported(behind, "answers-long")] == ["2"]
        kept = [each for each in psutil.Process(caddy.process.pid).net_connections() if each.raddr[1:] == (port,)]
        assert {each.status for each in kept} == {"ESTABLISHED"}
    assert local.server.config.timeout_keep_alive > 120  # Caddy's; benchmarks/proxy.py waits that out
