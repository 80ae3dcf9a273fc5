"""Runs the commands in docs/tutorial.md, with people answering where it says that they do."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pyreadstat
import pytest

from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import scenarios
from tests.support import borrowing
from tests.support.brands import walk
from tests.support.servers import SHARED
from tests.support.studies import at_once, command

ROOT = Path(__file__).parents[1]
FROM_CES = {"one_plan": "327a", "drug_prices": "327b", "gun_ban": "330b", "gun_permits": "330c"}
FROM_CES |= {"legal_status": "331a", "patrols": "331b", "carbon": "333a", "renewables": "333b"}


def people():
    """From CES if it is beside the checkout, and otherwise made up. Ages and don't-knows are always made up."""
    if (SHARED / "data/ces2024").is_dir():
        data = Dataset(SHARED / "data/ces2024")
        crowd = scenarios.wave(data, None)
        answers = crowd.answers[:, [[each.id for each in data.questions].index(name) for name in FROM_CES.values()]]
    else:
        crowd = borrowing.partisans(8, size=1000)[1]
        answers = crowd.answers
    rng = np.random.default_rng(0)
    answers = np.where(rng.random(answers.shape) < 0.05, 3, answers)
    for number in range(1000):
        party = {"Democrat": 1, "Republican": 2}.get(crowd.attributes["party"][number], 3)
        said = dict(zip(FROM_CES, answers[number], strict=True)) | {"age": int(rng.integers(15, 85)), "party": party}
        gender = crowd.attributes.get("gender", ["Man", "Woman"] * 500)[number]
        if gender in ("Man", "Woman"):
            yield number, said | {"comments": "None"}, {"gender": gender}


def test_the_tutorial(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    everyone, printed = list(people()), ""
    for line in "".join(
        re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    ).splitlines():
        if link := re.match(r"# .*/s/(\w+)", line):
            study = local.client.study(link[1])
            at_once(lambda each, study=study: walk(study, each[0], each[1].get, each[2]), everyone[:260], 8)
            everyone = everyone[130:]
        else:
            printed += command(local, line.removeprefix("fieldwise "))
            if line.startswith("fieldwise close"):
                assert borrowing.fitted(study)["respondents"]["complete"] == 200
    assert "Man, under 45" in printed
    book = openpyxl.load_workbook("autumn/tables.xlsx")
    assert book.sheetnames == ["Contents", "Tables", "Trend", "Weights", "Notes"]
    assert [cell.value for cell in book["Trend"][1]][1:] == ["spring", "autumn", "Change to autumn"]
    statement = Path("autumn/methods.md").read_text()
    assert (len(re.findall(r"^## \d+\. ", statement, re.MULTILINE)), "raking to gender, band" in statement) == (
        11,
        True,
    )
    assert "| Completed | 200 |" in statement
    data, about = pyreadstat.read_sav("autumn/answers-wide.sav")
    assert about.variable_value_labels["band"] == {1: "under 45", 2: "45+"}
    assert np.average(data["gender"] == 1, weights=data["final_weight"]) == pytest.approx(0.49)

    script = [sys.executable, "examples/topline.py", "autumn/answers-wide.csv", "autumn/codebook.csv"]
    theirs = list(
        csv.DictReader(subprocess.run(script, capture_output=True, text=True, check=True).stdout.splitlines())
    )
    tables = study.get("/tables", weights="raked", estimator="human")["tables"]
    ours = {
        (table["question_id"], row["label"]): row["cells"][0]["estimate"] for table in tables for row in table["rows"]
    }
    assert [float(row["estimate"]) for row in theirs] == pytest.approx(
        [ours[row["question"], row["option"]] for row in theirs]
    )
    assert len(theirs) == 20
