"""Files in and out, beside what their libraries take: python -m benchmarks.files [sqlite|postgresql] [tenfold]"""

import io
import secrets
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas
import pyreadstat
import xlsxwriter

from benchmarks.support import DATABASES, deployed, meanwhile, megabytes, peak_megabytes, timed
from fieldwise.db.engine import Database

PEOPLE = 100_000 if "tenfold" in sys.argv else 10_000
QUESTIONS = 100


def generated():
    rng = np.random.default_rng(0)
    table = pandas.DataFrame(rng.integers(1, 6, (PEOPLE, QUESTIONS)), columns=[f"q{n}" for n in range(QUESTIONS)])
    table.insert(0, "region", rng.choice(["North", "South", "East", "West"], PEOPLE))
    table.insert(0, "age", rng.integers(18, 90, PEOPLE))
    table.insert(0, "respondent_id", [f"p{n}" for n in range(PEOPLE)])
    return table


def plain_insert(url, table):
    """Time the database's own quickest way to store a row for each answer, in one commit. The rows are made first."""
    values = table.filter(regex=r"^q\d").to_numpy(float).tolist()
    rows = [
        (1, person, q, 0, value, "import", 1.8e9) for person, row in enumerate(values) for q, value in enumerate(row)
    ]
    columns = "study integer, person integer, question integer, revision integer, value float8, source text, at float8"
    with closing(Database(url)) as database:

        def insert():
            with database.write() as connection:
                cursor = connection.connection.cursor()
                cursor.execute(f"CREATE TABLE plain ({columns}, PRIMARY KEY (study, person, question, revision))")
                if database.sqlite:
                    cursor.executemany("INSERT INTO plain VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
                    return
                with cursor.copy("COPY plain FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)

        seconds = timed(insert)
        with database.write() as connection:
            connection.exec_driver_sql("DROP TABLE plain")
        return seconds


def plain_workbook(path, table):
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(table.astype(object).where(table.notna(), None).to_numpy().tolist()):
            sheet.write_row(number, 0, row)


def compare(what, ours, floor):
    print(f"  {what}: {ours:.2f} s, against {floor:.2f} s, or {ours / floor:.1f} times", flush=True)


def show_waits(waits):
    print(f"    assignments meanwhile: median {1000 * np.median(waits):.0f} ms, longest {1000 * max(waits):.0f} ms")


def measure(service, folder):
    table = generated()
    content = table.to_csv(index=False).encode()
    other = service.create(model=None)
    at_rest = megabytes(service.api)

    def respondents():
        return meanwhile(lambda _: other.next_assignment(secrets.token_hex(8)), 0.25)

    study = service.create(QUESTIONS, model=None)
    before = plain_insert(service.database_url, table)  # The machine's speed drifts, so this is timed on both sides.
    with respondents() as waits:
        seconds = timed(lambda: study.client.send("POST", study.path + "/responses/import", files={"file": content}))
    compare("import", seconds, (before + plain_insert(service.database_url, table)) / 2)
    show_waits(waits)

    def export(kind, times=1):
        return timed(lambda: study.export(f"answers-wide.{kind}", folder / f"ours.{kind}"), times)

    first = export("csv")
    wide = pandas.read_csv(folder / "ours.csv")
    floor = timed(lambda: wide.to_csv(io.StringIO(), index=False), 3)
    compare("answers-wide.csv, as the study's first read", first, floor)
    compare("answers-wide.csv, once it is in memory", export("csv"), floor)
    seconds = export("sav", 3)
    coded = pyreadstat.read_sav(folder / "ours.sav")[0]
    floor = timed(lambda: pyreadstat.write_sav(coded, folder / "plain.sav"), 3)
    compare("answers-wide.sav, once it is in memory", seconds, floor)
    compare("answers-wide.xlsx", export("xlsx"), timed(lambda: plain_workbook(folder / "plain.xlsx", wide)))

    with respondents() as waits:
        seconds = timed(lambda: study.adjust(quotas=[{"id": "north", "when": "{region} = 'North'", "max": 10**6}]))
    print(f"  adding a quota: {seconds:.2f} s")
    show_waits(waits)
    study.estimates()
    in_use = megabytes(service.api)
    study.post("/close")
    closed = megabytes(service.api)
    compare("answers-wide.sav, as the study's first read", export("sav"), floor)
    study.delete("")
    print(
        f"  memory: {at_rest:.0f} MB at rest, {peak_megabytes(service.api):.0f} at its peak, {in_use:.0f} after "
        f"estimates, {closed:.0f} once the study is closed, and {megabytes(service.api):.0f} once it is deleted"
    )


for name in DATABASES:
    with deployed(name) as deployment, tempfile.TemporaryDirectory() as scratch:
        print(f"{name}, {PEOPLE:,} people and {QUESTIONS} questions")
        measure(deployment, Path(scratch))
