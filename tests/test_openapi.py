import re

import httpx

from tests.support.servers import ADMIN_KEY


def test_every_json_operation_has_a_named_request_and_reply(local):
    description = local.client.send("GET", "/openapi.json").json()
    bodies = {
        (method, path, part): body["content"]["application/json"]["schema"]
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
        for part, body in {"request": operation.get("requestBody", {}), **operation["responses"]}.items()
        if "application/json" in body.get("content", {})
    }
    assert len(bodies) > 150
    assert [key for key, schema in bodies.items() if "$ref" not in schema] == []
    named = set(re.findall(r"#/components/schemas/([\w-]+)", str(description)))
    assert named <= description["components"]["schemas"].keys()


def test_an_error_names_its_field_in_a_header(local):
    definition = {"id": "s", "budget": 1, "questions": [{"id": "a", "options": [{"value": 1}, {"value": "x"}]}]}
    reply = httpx.post(
        f"{local.client.url}/v1/studies", json=definition, headers={"authorization": f"Bearer {ADMIN_KEY}"}
    )
    assert reply.headers["x-error-field"] == "questions.0.options.1.value"
