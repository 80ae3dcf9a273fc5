"""The kind of question in CONTRIBUTING.md is added to a copy of the package, just as that page says, and then used."""

import re
import shutil
from pathlib import Path

import httpx
import pytest

from tests.support.browsing import Browser
from tests.support.servers import Fieldwise
from tests.support.studies import exported, refused, scale, send

ROOT = Path(__file__).parents[1]
FRUIT = scale("fruit", 3, kind="best_worst")


@pytest.fixture
def server(tmp_path):
    package = shutil.copytree(ROOT / "app/fieldwise", tmp_path / "app/fieldwise")
    shutil.copytree(ROOT / "migrations", tmp_path / "migrations")
    blocks = dict(re.findall(r"```(python|jinja)\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL))
    (package / "questionnaire/kinds/best_worst.py").write_text(blocks["python"])
    (package / "web/templates/kinds/best_worst.html").write_text(blocks["jinja"])
    process = Fieldwise(tmp_path, "serve")
    process.env["PYTHONPATH"] = str(package.parent)
    with process:
        yield process


@pytest.mark.full
def test_a_new_kind_is_one_file_and_a_template(server):
    definition = {"id": "new", "budget": 1000, "questions": [FRUIT], "link": {}}
    study = server.client.create_study(definition)

    for person, answer in (("call", [1, 2]), ("text", "1|3")):
        study.next_assignment(person)
        study.respond(person, {"fruit": answer})
    assert "two different options" in refused(422, study.respond, "call", {"fruit": [2, 2]})

    study.next_assignment("hook")
    body = {"response": {"respondent_id": "hook", "fruit": "2|3"}, "api_token": study.create_key("field")}
    assert httpx.post(f"{server.url}{study.path}/webhooks/limesurvey", json=body).json()["status"] == "recorded"

    browser = Browser(server, study, "page").start()
    same = browser.answer(**{"fruit.best": 1, "fruit.worst": 1})
    assert "Please choose two different answers." in same.text
    browser.answer(**{"fruit.best": 1, "fruit.worst": 3})

    expected = {"Level 1": 0.75, "Level 2": 0, "Level 3": -0.75}
    (table,) = study.get("/tables")["tables"]
    assert {row["label"]: row["cells"][0]["estimate"] for row in table["rows"]} == pytest.approx(expected)
    assert [row["fruit"] for row in exported(study, "answers-wide")] == ["1|2", "1|3", "2|3", "1|3"]

    imported = server.client.create_study(definition | {"id": "imported"})
    send(imported, server.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
    assert {row["label"]: row["estimate"] for row in imported.estimates()} == pytest.approx(expected)

    made_up = server.client.study(study.post("/test-copy")["id"])
    assert [row["n"] for row in made_up.estimates()] == [200] * 3
