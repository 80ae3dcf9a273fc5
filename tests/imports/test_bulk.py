"""New people's plain units are stored in bulk, and must end up just as they would one at a time."""

import random

import pytest
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.fielding import recounting
from fieldwise.imports import applying, entries, staging
from fieldwise.records import newcomers
from tests.support.studies import ask, exported, numeric, refused, scale, send, tick_all

UNSURE = {"value": 9, "label": "Don't know", "missing": True}
CELLS = {
    "gate": ["1", "2", "3", "3", "3"],
    "check": ["2"] * 8 + ["1"],
    "opinion": ["1", "2", "3", "9"],
    "spend": ["0.1", "33.333333333333336", "70"],
    "ticks": ["1", "1|2", "[]"],
    "why": ["No reason", "=1+1"],
    "follow": ["1", "5"],
    "pair_a": ["1", "2"],
    "pair_b": ["4", "5"],
    "region": ["North", "South"],
    "Finished": ["1", "1", "1", "0"],
}


def random_study(rng):
    opinion = scale("opinion", 3)
    opinion["options"].append(UNSURE)
    questions = [
        scale("gate", 3, module="open"),
        scale("check", 2, expected=[2]),
        opinion,
        numeric("spend", weight=rng.choice([0, 1, 1])),
        tick_all("ticks"),
        {"id": "why", "kind": "text"},
        scale("follow", ask_if=rng.choice([None, "{gate} = 3"])),
        scale("pair_a", module="pair"),
        scale("pair_b", module="pair"),
    ]
    settings = {
        "modules": [{"id": "open", "core": True}],
        "unit": rng.choice(["question", "module"]),
        "completes": rng.choice([None, 20, 100]),
        "cost_per_complete": rng.choice([0, 2]),
        "screen_out_if": rng.choice([[], ["{gate} = 1"]]),
        "quotas": rng.choice([[], [{"id": "north", "when": "{region} = 'North'", "max": 8}]]),
    }
    return questions, settings


def random_file(rng, people):
    rows = [["id", *CELLS, "probability.opinion"]]
    for person in people:
        cells = [rng.choice(cells) if rng.random() < 0.8 else "" for cells in CELLS.values()]
        rows.append([f"p{person}", *cells, rng.choice(["1", "0.9"])])
    return "\n".join(map(",".join, rows)).encode()


def stored(study):
    def timeless(name):
        rows = exported(study, name)
        return [{key: bool(cell) if key.split("_")[-1] == "at" else cell for key, cell in row.items()} for row in rows]

    assignments = timeless("assignments")
    names = [row.pop("assignment_id") for row in assignments]
    assert len(set(names)) == len(names) and all(len(name) == 16 for name in names)
    assignments.sort(key=lambda row: (row["respondent_id"], row["unit"]))
    status = study.status()
    tallied = [status[name] for name in ("spent", "units", "respondents", "quotas")]
    return assignments, tallied, *map(timeless, ("answers-long", "respondents", "answers-wide"))


@pytest.mark.parametrize("seed", range(6))
def test_an_import_in_bulk_stores_what_one_at_a_time_does(service, monkeypatch, seed):
    rng = random.Random(seed)
    questions, settings = random_study(rng)
    first = random_file(rng, range(40))
    files = [first, first, random_file(rng, range(30, 50))]

    def imported():
        study = service.create(*questions, attributes=["region"], **settings)
        reports = [send(study, file, unticked="none", blanks="not_asked") for file in files]
        return reports, stored(study)

    in_bulk = imported()
    monkeypatch.setattr(newcomers, "plain_units", lambda study: set())
    monkeypatch.setattr(entries, "_is_repeated", lambda *arguments: False)
    assert in_bulk == imported()
    assert in_bulk[0][0]["counts"]["recorded"] > 150


def test_a_number_is_exported_with_every_digit_that_it_came_with(service):
    study = service.create(numeric("spend"))
    send(study, b"id,spend,respondent_weight\na,33.333333333333336,0.30000000000000004\n")
    (row,) = exported(study, "answers-wide")
    assert (row["spend"], row["respondent_weight"]) == ("33.333333333333336", "0.30000000000000004")


def test_an_import_that_has_lost_a_staged_part_stores_nothing(service, monkeypatch):
    put = staging.put
    monkeypatch.setattr(applying, "CELLS_AT_ONCE", 20)
    monkeypatch.setattr(staging, "put", lambda tx, batch, number, *rest: number == 2 or put(tx, batch, number, *rest))
    study = service.create()
    file = "id,a\n" + "".join(f"p{n},1\n" for n in range(10))
    assert "nothing is stored" in refused(503, send, study, file.encode())
    assert exported(study, "respondents") == []


def test_a_new_quota_counts_people_who_change_while_it_is_worked_out(service, monkeypatch):
    study = service.create(scale("a", module="m"), modules=[{"id": "m", "core": True}], attributes=["region"])
    send(study, b"id,region,a\nkept,N,1\nmoved,N,1\njoined,S,1\nerased,N,1\nexcluded,N,1\nother,N,2\n")
    study.exclude(["excluded"], "speeding")
    prepare = recounting.prepare

    def prepare_and_change(*arguments):
        recount = prepare(*arguments)
        send(study, b"id,region\nmoved,S\njoined,N\n")
        ask(study, "new", 1, {"region": "N"})
        with service.store.database.read() as connection:
            assert connection.scalar(sa.select(sa.func.count()).select_from(tables.people)) == 7
        study.erase("erased")
        return recount

    monkeypatch.setattr(recounting, "prepare", prepare_and_change)
    study.adjust(quotas=[{"id": "q", "when": "{region} = 'N' and {a} = 1", "max": 10}])
    inside = {row["respondent_id"] for row in exported(study, "respondents") if row["quotas"]}
    assert inside == {"kept", "joined", "excluded", "new"}
    assert study.status()["quotas"][0]["complete"] == 3
