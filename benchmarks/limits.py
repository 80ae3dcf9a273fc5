"""Each stated limit, just within it and just past it: python -m benchmarks.limits [sqlite] [postgresql] [NAME…]

The service may have 2 GiB of data. Within a limit a call must succeed, and past it must be refused.
"""

import io
import json
import resource
import sys
import time
import zipfile

import numpy as np

from benchmarks.support import DATABASES, deployed, peak_megabytes
from fieldwise.spreadsheets.writing import csv_chunks
from tests.support.studies import numeric, scale

KIB, MIB = 2**10, 2**20
CASES = {}


def case(limit, step=1):
    """The function is given a size, and returns the call to time."""
    return lambda make: CASES.setdefault(make.__name__.replace("_", " "), (make, limit, step))


def names(size, stem="n"):
    return [f"{stem}{n}" for n in range(size)]


def creating(service, questions=None, **settings):
    body = {"id": f"s{time.monotonic_ns()}", "budget": 10**8, "questions": questions or [scale("a")]} | settings
    return lambda: service.api.client.http.post("/v1/studies", json=body)


def reading(study, route, **params):
    return lambda: study.client.http.get(study.path + route, params=params)


def posting(study, route, **more):
    return lambda: study.client.http.post(study.path + route, **more)


def table(rows):
    return {"file": ("file.csv", b"".join(csv_chunks(rows)))}


def study_of(service, questions, people=0, groups=2, **settings):
    """Each person has answered twenty questions."""
    path = creating(service, questions, attributes=["g", "h"], **settings)().raise_for_status().json()["id"]
    study, rng = service.api.client.study(path), np.random.default_rng(0)
    if people:
        said = np.where(
            rng.random((people, len(questions))) < 20 / len(questions), rng.integers(1, 3, (people, len(questions))), 0
        )
        rows = ([n, f"v{n % groups}", n % 7, *(each or "" for each in row)] for n, row in enumerate(said.tolist()))
        header = ["id", "g", "h", *(each["id"] for each in questions)]
        posting(study, "/responses/import", files=table([header, *rows]))().raise_for_status()
    return study


def padded(size, **fields):
    body = json.dumps(fields).encode()
    return {"content": body.ljust(size), "headers": {"content-type": "application/json"}}


def in_turn(*calls):
    """The first reply that is not a success, or else the last."""

    def run():
        for call in calls:
            if not (reply := call()).is_success:
                break
        return reply

    return run


def used(service, questions, **settings):
    """Create it, field a person, change its budget, import a row, and read it."""
    create, found = creating(service, questions, **settings), []

    def run():
        if not (reply := create()).is_success:
            return reply
        study, first = service.api.client.study(reply.json()["id"]), questions[0]["id"]
        found.append(study)
        return in_turn(
            posting(study, "/next-assignment", json={"respondent_id": "r"}),
            posting(study, "/budget", json={"budget": 10**7}),
            posting(study, "/responses/import", files=table([["id", *(q["id"] for q in questions)], ["p", 1]])),
            reading(study, "/estimates"),
            reading(study, "/tables", question=first),
            reading(study, "/exports/answers-wide.csv"),
        )()

    return run


@case(256 * KIB)
def bytes_in_a_field_call(service, size):
    return posting(service.create(model=None), "/next-assignment", **padded(size, respondent_id="r"))


@case(MIB)
def bytes_in_a_webhook(service, size):
    study = service.create(model=None)
    return posting(
        study, "/webhooks/formbricks", params={"key": study.create_key("field")}, **padded(size, event="testEndpoint")
    )


@case(4 * MIB)
def bytes_of_other_json(service, size):
    return posting(service.create(model=None), "/budget", **padded(size, budget=5))


@case(64 * MIB)
def bytes_in_an_upload(service, size):
    rows = b"".join(b"%07d,%s,\n" % (n, b"x" * 9990) for n in range(size // 10_000))
    return posting(study_of(service, [scale("a")]), "/pool", content=(b"id,g,h\n" + rows).ljust(size, b"\n"))


@case(16 * MIB)
def bytes_in_a_questionnaire(service, size):
    survey = json.dumps({"elements": [{"type": "rating", "name": name} for name in names(2000)]}).encode().ljust(size)
    return lambda: service.api.client.http.post("/v1/questionnaires", content=survey)


@case(200)
def levels_of_nesting(service, size):
    body = b'{"respondent_id": "r", "more": ' + b"[" * size + b"]" * size + b"}"
    return posting(service.create(model=None), "/next-assignment", content=body)


@case(2000)
def questions(service, size):
    return used(service, [scale(name) for name in names(size)], per_respondent=2000)


@case(300)
def options(service, size):
    return used(service, [scale("a", size, nominal=True), scale("b", size, kind="multi")])


@case(50_000, 250)
def options_in_all(service, size):
    return used(service, [scale(name, 250, nominal=True) for name in names(size // 250)])


@case(100)
def attributes(service, size):
    return used(service, [scale("a")], attributes=names(size))


@case(1000)
def earlier_answers(service, size):
    history = [{"question": name, "answer": "Yes"} for name in names(size)]
    return posting(service.create(), "/next-assignment", json={"respondent_id": "r", "history": history})


@case(200)
def characters_in_an_id(service, size):
    return posting(service.create(model=None), "/next-assignment", json={"respondent_id": "r" * size})


@case(10_000)
def characters_in_a_text(service, size):
    return used(service, [scale(name, text="x" * size) for name in names(300)])


@case(50_000)
def characters_of_html(service, size):
    return used(service, [scale(name, html=("<b>x</b>" * (size // 8)).ljust(size, "x")) for name in names(20)])


@case(20_000)
def characters_in_an_open_answer(service, size):
    questions = [scale("a", module="m"), {"id": "why", "kind": "text", "module": "m"}]
    study = study_of(service, questions, modules=[{"id": "m", "core": True}])
    return posting(study, "/responses", json={"respondent_id": "r", "answers": {"why": "x" * size}})


@case(2000)
def characters_in_a_condition(service, size):
    conditions = [
        " or ".join(f"{{g}} = {n + k}" for n in range(100, 240)).ljust(size - 1, " ") + "" for k in range(100)
    ]
    conditions = [f"({each[:-1]})" for each in conditions]
    return used(service, [scale("a")], attributes=["g"], screen_out_if=conditions)


@case(100)
def screeners(service, size):
    return used(service, [scale("a")], attributes=["g"], screen_out_if=[f"{{g}} = {n}" for n in range(size)])


@case(500)
def quotas(service, size):
    cells = [{"id": f"c{n}", "when": f"{{g}} = {n}", "max": 5} for n in range(size)]
    return used(service, [scale("a")], attributes=["g"], quotas=cells)


@case(100)
def groups(service, size):
    values = {name: f"{{g}} = '{name}'" for name in names(200)}
    return used(service, [scale("a")], attributes=["g"], groups=dict.fromkeys(names(size), values))


@case(200)
def experiments(service, size):
    arms = [{"id": name} for name in names(2)]
    return used(service, [scale("a")], experiments=[{"id": name, "arms": arms} for name in names(size)])


@case(300)
def arms(service, size):
    return used(service, [scale("a")], experiments=[{"id": "e", "arms": [{"id": name} for name in names(size)]}])


@case(1_000_000)
def rows_in_a_table(service, size):
    rows = b"id,g,h\n" + b"".join(b"%d,a,b\n" % n for n in range(size))
    return posting(study_of(service, [scale("a")]), "/pool", content=rows)


@case(20_000_000, 1000)
def cells_in_a_table(service, size):
    study = study_of(service, [scale(name) for name in names(999)])
    row = b",1" * 30 + b"," * 969
    rows = ",".join(["id", *names(999)]).encode() + b"".join(b"\n%d%s" % (n, row) for n in range(size // 1000))
    return posting(study, "/responses/import", content=rows)


@case(256 * MIB, MIB)
def bytes_in_an_unpacked_workbook(service, size):
    study, file = study_of(service, [scale("a")], people=5), io.BytesIO()
    file.write(reading(study, "/exports/answers-wide.xlsx")().content)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/media/image1.png", bytes(size - sum(each.file_size for each in book.filelist)))
    return posting(study, "/responses/import", files={"file": ("file.xlsx", file.getvalue())})


@case(200)
def groups_in_by(service, size):
    """For one question of 2,000."""
    study = study_of(service, [scale(name) for name in names(2000)], people=1000, groups=size)
    study.estimates(question="n0")
    return reading(study, "/estimates", question="n7", by="g")


@case(100_000, 200)
def rows_of_estimates(service, size):
    study = study_of(service, [scale(name) for name in names(size // 200)], people=2000, groups=200)
    return reading(study, "/estimates", by="g")


@case(200)
def columns_in_a_banner(service, size):
    study = study_of(service, [scale(name) for name in names(20)], people=8000, groups=size - 1)
    return reading(study, "/exports/tables.xlsx", banner="g")


@case(200_000, 500)
def cells_in_a_book(service, size):
    study = study_of(service, [scale(name) for name in names(size // 500)], people=2000, groups=99)
    return reading(study, "/tables", banner="g")


@case(100)
def terms_in_a_regression(service, size):
    study = study_of(service, [numeric("a"), numeric("b")], people=5000, groups=size)
    return reading(study, "/regression", question="a", on="g")


@case(10_000)
def people_excluded_at_once(service, size):
    return posting(
        study_of(service, [scale("a")], people=size), "/exclusions", json={"respondent_ids": list(range(size))}
    )


def outcome(call):
    began = time.perf_counter()
    reply = call()
    return reply, f"{reply.status_code} in {time.perf_counter() - began:.2f} s"


wrong, only = 0, [each for each in sys.argv[1:] if each not in DATABASES]
for database in DATABASES:
    with deployed(database) as deployment:
        for process in (deployment.api.process, deployment.worker.process):
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (2 * 2**30,) * 2)
        print(database)
        for name, (make, limit, step) in CASES.items():
            if name in only or not only:
                (within, served), (past, refused) = (outcome(make(deployment, size)) for size in (limit, limit + step))
                is_right = within.is_success and past.status_code in (413, 422)
                wrong += not is_right
                remark = "" if is_right else f"  WRONG: {(past if within.is_success else within).text[:300]}"
                peak = f"peak so far {peak_megabytes(deployment.api):,.0f} MB"
                print(f"  {limit:,} {name}: {served}; past it, {refused}; {peak}{remark}", flush=True)
                for each in deployment.api.client.studies():
                    deployment.api.client.study(each["id"]).delete("")
sys.exit(bool(wrong))
