"""Studies with something in every table. Run as a module, this saves them as the fixture for the newest schema."""

import gzip
import hashlib
import json
import re
import tempfile
from pathlib import Path

from alembic.script import ScriptDirectory

from fieldwise.db.migrate import alembic_config
from tests.support.panels import NAMES, PANEL, QUESTIONS, camps
from tests.support.servers import Fieldwise, eventually, run_command
from tests.support.studies import ask, numeric, refused, scale, send

KEPT = ("people", "erased", "assignments", "answers", "predictions", "tallies", "ledger", "audit", "refusals", "keys")
KEPT += ("definitions", "panels", "rounds", "model_codes", "checks")


def fill(client):
    questions = [scale("a", cost=0.1), numeric("b"), scale("c", 3, nominal=True)]
    definition = {"budget": 50, "attributes": ["town"], "model": "supplied", "questions": questions}
    study = client.create_study(definition | {"id": "survey", "title": "Überall"})
    history = [{"question": "Tea?", "answer": "Yes"}]
    study.post(
        "/pool",
        people=[
            {"id": n, "attributes": {"town": "ÅB"[n % 2]}, "history": history, "weight": 1 + n / 7} for n in range(30)
        ],
    )
    study.post(
        "/predictions", predictions=[{"person_id": n, "question_id": "a", "value": 1 + n / 9} for n in range(30)]
    )
    for n in range(15):
        unit = ask(study, n, 1 + n % 3)["unit"]
    study.respond("14", {unit: 1})
    study.exclude(["2"], "too fast", refund=True)
    study.erase("3")
    refused(422, study.respond, "14", {unit: "nonsense"})
    study.set_weights({"a": 2})

    panel = client.create_study({"id": "panel", "budget": 9, "questions": QUESTIONS, "panel": PANEL})
    panel.post(
        "/panel/training",
        respondents=[{"answers": dict(zip(NAMES, row, strict=True))} for row in camps(60)[0].tolist()],
    )
    panel.post("/pool", people=[{"id": n} for n in range(12)])
    eventually(lambda: panel.get("/panel")["state"] == "ready")
    ask(panel, panel.post("/rounds")["invitations"][0], 1)
    panel.post("/rounds/1/close")
    _code_open_answers(client)
    return study, panel, study.create_key("field")


def _code_open_answers(client):
    questions = [scale("a"), {"id": "why", "kind": "text"}]
    study = client.create_study({"id": "open", "budget": 500, "per_respondent": 2, "questions": questions})
    send(study, "id,a,why\n" + "".join(f"{n},{1 + n % 5},Reason {n}\n" for n in range(60)))
    codes = [{"value": 1, "label": "Price"}, {"value": 2, "label": "Größe"}, {"value": 3, "label": "Cost"}]
    study.put("/coding/why", model="supplied", codes=codes, nets={"Any": [1, 2, 3]})
    study.post("/coding/why/predictions", predictions=[{"respondent_id": n, "codes": [1 + n % 3]} for n in range(60)])
    handed = [each["respondent_id"] for each in study.post("/checks/next", count=40)["answers"]]
    checks = [{"question_id": "why", "respondent_id": name, "codes": [1 + int(name) % 4 % 3]} for name in handed]
    study.post("/checks", checks=checks)
    study.post("/coding/why/merge", codes=[3], into=1)


def describe(client):
    """What users stored, as they would read it back."""

    def one(study):
        names = ("answers-long", "answers-wide", "assignments", "predictions", "codebook")
        names += ("codes", "codeframes") if study.get("/coding")["questions"] else ()
        files = {name: client.send("GET", f"{study.path}/exports/{name}.csv").content for name in names}
        # Columns are only ever added at the end, so those of the first release are compared.
        files["assignments"] = re.sub(rb",[^,\n]*,[^,\n]*\r\n", b"\r\n", files["assignments"])
        added = files["answers-wide"].count(b",probability.") + files["answers-wide"].count(b",weight.")
        files["answers-wide"] = re.sub(rb"(,[^,\n]*){%d}\r\n" % added, b"\r\n", files["answers-wide"])
        status = study.status()
        return {
            "exports": {name: hashlib.sha256(data).hexdigest()[:16] for name, data in files.items()},
            "money": [status[name] for name in ("budget", "spent", "reserved", "refused_calls")],
            "means": [[row["n"], row["n_paired"], row["n_pool"], row["human_mean"]] for row in study.estimates()],
            "audit": [entry["action"] for entry in study.get("/audit")["entries"]],
        }

    return {each["id"]: one(client.study(each["id"])) for each in client.studies()}


if __name__ == "__main__":
    target = (
        Path(__file__).parents[1] / "db/saved" / ScriptDirectory.from_config(alembic_config(None)).get_current_head()
    )
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Fieldwise(folder, "serve") as server:
        fill(server.client)
        target.with_suffix(".json").write_text(json.dumps(describe(server.client)) + "\n")
        run_command("backup", "saved.db", cwd=folder).check_returncode()
        target.with_suffix(".db.gz").write_bytes(gzip.compress((Path(folder) / "saved.db").read_bytes(), mtime=0))
