import csv
import io
import json
import zipfile

import openpyxl
import pyreadstat
import pytest

from fieldwise.readers.formats import read_questionnaire
from tests.support.servers import run_command
from tests.support.studies import ask, numeric, refused, scale, settled

FORMULA = '=HYPERLINK("x")'


@pytest.fixture
def study(service, model):
    first = scale("1st question", module="m")
    first["options"].append({"value": -1, "label": "Unsure", "missing": True})
    study = service.create(
        first, numeric("b", -5, 5, module="m"), unit="module", attributes=["job"], model=service.add_model(model)
    )
    for name, a, b in ((FORMULA, 2, -2.5), ("r2", -1, 1), ("r3", 4, ""), ("r4", 1, 3), ("speeder", 5, 5)):
        ask(study, name, {"1st question": a, "b": b}.get, {"job": "@café"})
    study.respond("r3", {"1st question": 3})
    study.exclude(["speeder"], "too fast")
    settled(study)
    return study


def fetch(study, name):
    return study.client.send("GET", f"{study.path}/exports/{name}").content


def rows(study, name):
    return list(csv.reader(io.StringIO(fetch(study, f"{name}.csv").decode("utf-8-sig"), newline="")))


def test_csv_and_xlsx_hold_the_same_and_formulas_stay_text(study):
    assert [row[:5] for row in rows(study, "answers-wide")[1:4]] == [
        [f"'{FORMULA}", "", "'@café", "2", "-2.5"],
        ["r2", "", "'@café", "-1", "1"],
        ["r3", "", "'@café", "3", ""],
    ]
    log = [
        (row[2], row[8], row[9]) for row in rows(study, "answers-long") if row[0] in ("r3", "speeder") and row[1] != "b"
    ]
    assert log == [("4", "0", ""), ("3", "1", ""), ("5", "1", "too fast")]
    for name, count in {
        "answers-wide": 4,
        "answers-long": 11,
        "predictions": 10,
        "assignments": 5,
        "estimates": 2,
        "codebook": 7,
    }.items():
        sheet = openpyxl.load_workbook(io.BytesIO(fetch(study, f"{name}.xlsx"))).active
        assert sheet.max_row == len(rows(study, name)) == count + 1, name
        assert "f" not in {cell.data_type for row in sheet for cell in row}


def test_exports_read_back(service, study):
    copy = service.create(
        *read_questionnaire(fetch(study, "codebook.xlsx"), "codebook").questions,
        attributes=["job"],
        budget=0,
        unit="module",
    )
    assert copy.get()["questions"] == study.get()["questions"]
    service.client.send("POST", f"{copy.path}/responses/import", content=fetch(study, "answers-wide.csv"))
    assert rows(copy, "answers-wide") == rows(study, "answers-wide")


def test_spss_has_labels_and_missing_values(study, tmp_path):
    study.export("answers-wide.sav", tmp_path / "a.sav")
    frame, about = pyreadstat.read_sav(tmp_path / "a.sav")
    assert frame["v_1st_question"].mean() == 2
    assert about.variable_value_labels["v_1st_question"][-1] == "Unsure"
    assert about.column_names_to_labels["b"] == "How many b?"


@pytest.mark.full
def test_simulate_reads_the_dataset(study, tmp_path):
    zipfile.ZipFile(io.BytesIO(fetch(study, "dataset.zip"))).extractall(tmp_path)
    result = run_command("simulate", tmp_path, "--predictions", "model", "--budget", 40, "--reps", 20, "--json")
    assert json.loads(result.stdout)["coverage"] > 0.8


def test_an_analyst_can_export_only_aggregates(service, study):
    analyst = service.with_key(study, "analyst")
    assert len(rows(analyst, "estimates")) == 3
    for name in ("answers-wide.csv", "answers-long.xlsx", "predictions.csv", "assignments.sav", "dataset.zip"):
        refused(403, fetch, analyst, name)
