"""Time each route, page and command on a small study and a large one: python -m benchmarks.everything sqlite

The study is examples/brands.csv with thirty more scales. Meanwhile a respondent of another study calls every 0.1 s.
The benchmarks of the field calls, models, panels and simulators are their own.
"""

import io
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas

from benchmarks.support import DATABASES, deployed, meanwhile, timed
from fieldwise.exports.data_tables import NAMES
from fieldwise.exports.downloads import DATASET, REPORTS
from fieldwise.readers.formats import read_questionnaire
from tests.support.servers import ADMIN_KEY
from tests.support.studies import scale, send, signed_in

SIZES = (200, 20_000)
BRANDS = Path(__file__).parents[1] / "examples/brands.csv"
PAGES = ("", "questions", "question?id=s0", "tables?banner=region", "people", "data", "plan", "questionnaire")
PAGES += ("settings", "manage", "edit?id=s0")
COMMANDS = ("status", "estimates", "tables", "trend", "weighting", "quotas", "quality", "precision --margin 0.03")
COMMANDS += ("deliver", "export {} answers-wide.sav", "keys", "refusals", "qualtrics")
MARGINS = b"variable,value,share\nregion,A,0.3\nregion,B,0.3\nregion,C,0.4\n"


def definition():
    fields = read_questionnaire(BRANDS.read_bytes(), BRANDS.name, is_hosted=True).definition
    fields["questions"] += [scale(f"s{n}", module=f"battery{n // 6}") for n in range(30)]
    return fields | {"attributes": ["region"], "completes": 10**6, "per_respondent": 5, "link": {}}


def answers(client, people):
    """Make a file of so many people, by repeating those of a test copy."""
    draft = client.create_study(definition() | {"id": "pattern", "draft": True})
    copy = client.study(draft.post("/test-copy")["id"])
    table = pandas.read_csv(io.BytesIO(client.send("GET", f"{copy.path}/exports/answers-wide.csv").content), dtype=str)
    draft.delete("")
    copy.delete("")
    table = table.sample(people, replace=True, random_state=0).assign(respondent_id=[f"p{n}" for n in range(people)])
    return table.to_csv(index=False).encode()


def steps(service, people, folder):
    """Yield a name and an action for each thing to time, in an order in which each can be done."""
    client = service.api.client
    file = answers(client, people)
    study = client.study(f"of{people}")
    http, _ = signed_in(service.api, ADMIN_KEY)
    http.timeout = 600
    environment = os.environ | {"FIELDWISE_URL": service.api.url, "FIELDWISE_ADMIN_KEY": ADMIN_KEY}
    environment["FIELDWISE_DATABASE_URL"] = service.database_url

    def run(line):
        words = (line.format(study.id) if "{}" in line else line).split()
        command = [sys.executable, "-m", "fieldwise", *words]
        return lambda: subprocess.run(command, env=environment, cwd=folder, check=True, capture_output=True)

    def get(route):
        return f"GET {route}", lambda: client.send("GET", study.path + route)

    def post(route, **body):
        return f"POST {route}", lambda: study.post(route, **body)

    def patch(what, **settings):
        return f"PATCH, {what}", lambda: study.adjust(**settings)

    yield "POST /v1/questionnaires", lambda: client.send("POST", "/v1/questionnaires", content=BRANDS.read_bytes())
    yield "POST /v1/studies", lambda: client.create_study(definition() | {"id": study.id})
    yield "POST /responses/import, a dry run", lambda: send(study, file, dry_run=True)
    yield "POST /responses/import", lambda: send(study, file)
    yield "POST /responses/import, the same again", lambda: send(study, file)
    yield "POST /population", lambda: send(study, MARGINS, "/population")
    yield "GET /estimates, as the first read", lambda: study.estimates()
    yield from map(get, ("", "/status", "/estimates?by=region", "/tables?banner=region&weights=auto", "/trend"))
    yield from map(get, ("/differences?where=region:A&versus=region:B", "/regression?question=s0&on=region"))
    yield from map(get, ("/weighting", "/forecast?margin=0.03", "/texts", "/quality", "/audit", "/keys", "/refusals"))
    yield from map(get, ("/platforms/qualtrics", *(f"/exports/{name}.csv" for name in NAMES)))
    yield from (get(f"/exports/{name}") for name in (*REPORTS, DATASET))
    for page in PAGES:
        address = f"/dashboard/studies/{study.id}/{page}".rstrip("/")
        yield f"Page /{page}", lambda address=address: http.get(address).raise_for_status()
    yield "Page /dashboard", lambda: http.get("/dashboard").raise_for_status()
    yield "Page /s/ID", lambda: http.get(f"/s/{study.id}?respondent_id=new").raise_for_status()
    for line in COMMANDS:
        name, _, rest = line.partition(" ")
        yield f"fieldwise {line.replace(' {}', '')}", run(line if "{}" in line else f"{name} {{}} {rest}")
    yield from ((f"fieldwise {line}", run(line)) for line in ("studies", "check", f"backup {people}.db"))
    yield post("/budget", budget=10**6)
    yield post("/weights", weights={"s0": 2})
    yield post("/costs", costs={"battery0": 0.1})
    yield post("/questions", questions=[scale("late", module="late")])
    yield post("/wording", question="s0", text="How about it?")
    yield post("/ordered", ordered={"s1": False})
    yield post("/aliases", question="s0", language="de", options={str(n): [f"Stufe {n}"] for n in range(1, 6)})
    yield post("/quotas/from-population")
    yield patch("a group", groups={"older": {"Yes": "{age} > 50", "No": "{age} <= 50"}})
    yield patch("another report", report="top2")
    yield patch("a new screener", screen_out_if=["{age} < 18", "{age} > 108"])
    yield post("/recheck")
    yield post("/keys", role="analyst")
    yield post("/exclusions", respondent_ids=[f"p{n}" for n in range(100)], reason="speeding")
    yield "DELETE /exclusions/ID", lambda: study.restore("p0")
    yield "DELETE /respondents/ID", lambda: study.erase("p1")
    yield post("/quality/exclude")
    yield post("/next-wave", id=f"next{people}")
    yield post("/test-copy")
    yield from map(post, ("/pause", "/resume", "/close"))
    yield "DELETE", lambda: study.delete("")


def measure(service, people):
    """Give, for each step, its seconds and the longest that the other study's respondent waited."""
    other = service.create(model=None)
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, action in steps(service, people, folder):
            with meanwhile(lambda _: other.next_assignment(secrets.token_hex(8)), 0.1) as waits:
                seconds = timed(action)
            times[name.replace(f"{people}.db", "FILE")] = seconds, max(waits, default=0)
            time.sleep(0.02)
    return times


for database in DATABASES:
    with deployed(database) as deployment:
        small, large = (measure(deployment, size) for size in SIZES)
    print(f"| On {database} | {SIZES[0]} people (s) | {SIZES[1]:,} people (s) | The longest wait meanwhile (s) |")
    print("|---|---|---|---|")
    for name, (seconds, wait) in sorted(large.items(), key=lambda entry: -entry[1][0]):
        print(f"| {name} | {small[name][0]:.2f} | {seconds:.2f} | {wait:.2f} |")
