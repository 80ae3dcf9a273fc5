import re

import httpx
import pytest
import sqlalchemy as sa

from fieldwise.client import Client
from fieldwise.db import tables
from tests.support.servers import ADMIN_KEY, Fieldwise, run_command
from tests.support.studies import refused

FIELD = {"post /next-assignment", "post /responses"}
WEBHOOK = "post /webhooks/{platform}"
ANALYST = {"get ", "get /v1/studies", "get /status", "get /estimates", "get /exports/{name}"}
ANALYST |= {"get /differences", "get /regression", "get /conjoint", "get /forecast"}
ANALYST |= {"get /tables", "get /modelled-check", "get /trend", "get /weighting"}
ANALYST |= {"get /panel", "get /panel/shares", "get /panel/members", "get /panel/members.csv"}
CHECKER = {"get /coding", "get /coding/{question}", "post /coding/{question}/codes"}
CHECKER |= {"post /checks/next", "post /checks", "post /checks/undo"}
ALLOWED = {"field": FIELD | {WEBHOOK}, "public": FIELD, "analyst": ANALYST, "checker": CHECKER}


def test_every_route_with_every_role_and_with_another_studys_key(service):
    study, other = service.create(), service.create()
    keys = {role: (study.create_key(role), other.create_key(role)) for role in ALLOWED}
    paths = httpx.get(f"{service.url}/openapi.json").json()["paths"]
    routes = [
        (method, path) for path, methods in paths.items() for method in methods if path not in ("/healthz", "/readyz")
    ]
    assert len(routes) > 25
    with httpx.Client(base_url=service.url) as http:

        def status(method, path, key):
            url = re.sub(r"\{.*?\}", "1", path.replace("{study_id}", study.id).replace("{platform}", "formbricks"))
            return http.request(method, url, headers={"authorization": f"Bearer {key}"} if key else {}).status_code

        for method, path in routes:
            name = f"{method} {path.removeprefix('/v1/studies/{study_id}')}"
            assert status(method, path, None) == status(method, path, "wrong") == 401, name
            for role, (ours, theirs) in keys.items():
                assert (status(method, path, ours) not in (401, 403)) == (name in ALLOWED[role]), (name, role)
                assert status(method, path, theirs) == 403 or name == "get /v1/studies", (name, role)
            if name not in ("delete ", WEBHOOK):
                assert status(method, path, ADMIN_KEY) in (200, 201, 404, 409, 422), name
    assert [each["id"] for each in Client(service.url, keys["analyst"][1]).studies()] == [other.id]


def test_keys_are_stored_hashed_and_stop_working_when_revoked(service):
    study = service.create()
    made = study.post("/keys", role="field", label="Qualtrics")
    field = Client(service.url, made["key"]).study(study.id)
    assert field.next_assignment("r")["status"] == "assigned"
    with service.store.database.read() as connection:
        assert made["key"] not in str(
            [connection.execute(sa.select(table)).all() for table in (tables.keys, tables.audit)]
        )
    study.delete(f"/keys/{made['id']}")
    refused(401, field.next_assignment, "r")
    refused(401, field.next_assignment, "r", test=True)
    assert [(key["label"], key["revoked"], "key" in key) for key in study.get("/keys")["keys"]] == [
        ("Qualtrics", True, False)
    ]


@pytest.mark.full
def test_the_admin_key_is_generated_shown_once_and_can_be_replaced(tmp_path):
    server = Fieldwise(tmp_path, "serve", admin_key=None)
    with server:
        pass
    with server:
        (key,) = re.findall(r"fw_admin_\S+", server.log.read_text())
        assert Client(server.url, key).studies() == []
        (replacement,) = re.findall(r"fw_admin_\S+", run_command("admin-key", cwd=tmp_path).stdout)
        assert Client(server.url, replacement).studies() == []
        refused(401, Client(server.url, key).studies)


def test_a_short_admin_key_is_refused_beyond_loopback(tmp_path):
    result = run_command("serve", "--host", "0.0.0.0", cwd=tmp_path, admin_key="admin")
    assert (result.returncode, "16 or more" in result.stderr) == (1, True)
