"""Shorthand for building and fielding studies."""

import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from typer.testing import CliRunner

from fieldwise.cli.main import app
from fieldwise.client import ApiError
from tests.support.servers import ADMIN_KEY, PATIENCE, eventually


def scale(name, options=5, **more):
    labels = [{"value": value, "label": f"Level {value}"} for value in range(1, options + 1)]
    return {"id": name, "text": f"How about {name}?", "options": labels, **more}


def numeric(name, low=0, high=100, **more):
    return {"id": name, "text": f"How many {name}?", "min": low, "max": high, **more}


def ask(study, person, answer, attributes=None, **more):
    """One respondent answers their next assignment. `answer` is a value, or a function of the question's id."""
    reply = study.next_assignment(str(person), attributes, **more)
    if reply["status"] == "assigned":
        study.respond(
            str(person), {q["id"]: answer(q["id"]) if callable(answer) else answer for q in reply["questions"]}
        )
    return reply


def tick_all(name, *labels, **more):
    options = [{"value": value, "label": label} for value, label in enumerate(labels or ("Boat", "Plane"), 1)]
    return {"id": name, "text": f"Which {name}?", "kind": "multi", "options": options, **more}


def loaded(service, questions, answers, predictions=None, attributes=None, weights=None, **definition):
    """A study that has these answers. Anyone further down `predictions` is in the pool. NaN is a blank."""
    attributes, ids = attributes or {}, [question["id"] for question in questions]
    model = None if predictions is None else "supplied"
    study = service.create(*questions, model=model, attributes=list(attributes), **definition)

    def send(route, names, columns):
        rows = [["id", *names]] + [[f"p{n}", *row] for n, row in enumerate(zip(*columns, strict=True))]
        text = "\n".join(",".join("" if cell != cell else str(cell) for cell in row) for row in rows)
        study.client.send("POST", study.path + route, files={"file": text.encode()})

    profiles = attributes | ({} if weights is None else {"respondent_weight": weights})
    everyone = range(len(answers if predictions is None else predictions))
    send("/pool", [*profiles, "exclude"], [*profiles.values(), [""] * len(everyone)])
    if predictions is not None:
        send("/predictions", ids, predictions.T)
    send("/responses/import?answer_format=value", ids, answers.T)
    return study


def send(study, content, route="/responses/import", **params):
    return study.client.send("POST", study.path + route, files={"file": ("wave.csv", content)}, params=params).json()


def exported(study, name, **params):
    """A CSV export's rows, as dictionaries."""
    content = study.client.send("GET", f"{study.path}/exports/{name}.csv", params=params).content
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def at_once(action, items, threads=16):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(action, items))


def settled(study, seconds=PATIENCE):
    return eventually(lambda: (status := study.status())["predictions_pending"] == 0 and status, seconds)


def units(study):
    return {unit["id"]: unit for unit in study.status()["units"]}


def notices(study):
    return {notice["kind"]: notice["detail"] for notice in study.status()["attention"]}


def estimate_of(study, question, **params):
    return next(row for row in study.estimates(**params) if row["question_id"] == question)


def refused(status, action, *arguments, **named):
    """The detail of the error that the call must give."""
    with pytest.raises(ApiError) as caught:
        action(*arguments, **named)
    assert caught.value.status == status, caught.value.detail
    return caught.value.detail


def signed_in(service, key):
    http = httpx.Client(base_url=service.url, follow_redirects=True)
    found = re.search(r'name="csrf" value="(\w+)"', http.post("/dashboard/signin", data={"key": key}).text)
    return http, {"csrf": found and found[1]}


def command(service, line):
    """What a command prints, when run against the service."""
    env = {"FIELDWISE_URL": service.url, "FIELDWISE_ADMIN_KEY": ADMIN_KEY}
    result = CliRunner().invoke(app, line, env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
