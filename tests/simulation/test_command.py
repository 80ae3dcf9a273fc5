import json

import numpy as np
import pytest

from fieldwise.errors import Invalid
from fieldwise.imports.datasets import Dataset
from fieldwise.simulation import paper, scenarios
from tests.support.datasets import write_dataset
from tests.support.servers import run_command
from tests.support.studies import numeric, scale


@pytest.fixture
def folder(tmp_path):
    answers = np.random.default_rng(0).integers(1, 6, (50, 3)).astype(float)
    questions = [scale("a", module="m"), scale("b", module="m", nominal=True), numeric("c", 0, 10, module="n")]
    return write_dataset(tmp_path, questions, answers, model=answers[::-1])


def test_json_is_one_seeded_object(folder):
    arguments = (
        "simulate",
        folder,
        "--predictions",
        "model",
        "--budget",
        60,
        "--reps",
        50,
        "--unit",
        "module",
        "--json",
    )
    first, again, other = (json.loads(run_command(*arguments, "--seed", seed).stdout) for seed in (1, 1, 2))
    assert first == again != other
    assert 0.8 < first["worst_coverage"] <= first["coverage"] <= 1
    assert first["gap_percent"] > 0 < first["excess_error_percent_se"]


def test_the_table_compares_policies_and_says_what_adapting_saves(folder):
    result = run_command(
        "simulate", folder, "--budget", 60, "--budget", 90, "--weight", "a=9", "--reps", 50, "--plot", folder / "p.svg"
    )
    assert result.stdout.count("uniform, stable") == result.stdout.count("uniform allocation would need") == 2
    assert "<svg" in (folder / "p.svg").read_text()
    assert "at least 9" in run_command("simulate", folder, "--budget", 5).stderr


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("answers.csv", "\n2,", "\n1,", r"answers.csv, row 3.*also on row 2"),
        ("answers.csv", "\n3,", "\n3,7", r"answers.csv, row 4, column 'a'.*not an option"),
        ("answers.csv", "\n3,", "\n3,x", r"answers.csv, row 4, column 'a'.*not a number"),
        ("answers.csv", "\n3,", "\n3,1,", r"answers.csv, row 4: it has more cells"),
        ("answers.csv", ",b,", ",z,", r"answers.csv.*no column for the question 'b'"),
        ("predictions/model.csv", "\n3,", "\n3,?", r"predictions/model.csv, row 4, column 'a'"),
        ("questions.json", '"id": "b"', '"id": "a"', r"questions.json.*'a' appears 2 times"),
        ("questions.json", "[", "", r"questions.json: not valid JSON"),
    ],
)
def test_a_malformed_folder_gets_the_file_row_and_cause(folder, name, old, new, message):
    (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
    with pytest.raises(Invalid, match=message):
        scenarios.load(Dataset(folder), "model")


def test_a_figure_that_is_not_reproduced_is_marked(tmp_path):
    page = paper.PaperPage(2, tmp_path, print)
    assert [page.beside("Uniform", ours, 10) for ours in (9.1, 14)] == ["9.1 (10)", "14.0 (10) ✗"]
    assert page.agreement == {"Uniform": [True, False]}


def test_a_difference_within_its_error_is_called_noise(tmp_path):
    answers = np.random.default_rng(0).integers(1, 6, (500, 4)).astype(float)
    write_dataset(tmp_path, [scale(name) for name in "abcd"], answers)
    lines = run_command("simulate", tmp_path, "--budget", 100, "--reps", 50).stdout.splitlines()
    (line,) = (each for each in lines if "uniform allocation" in each)
    assert ("which is noise" in line, "±" in line) == (True, True)


@pytest.mark.full
def test_whole_interviews_are_scored_against_a_plain_split(tmp_path):
    rng = np.random.default_rng(0)
    answers = np.clip(np.round(3 + np.array([0.3, 0.3, 0.3, 3]) * rng.normal(size=(500, 4))), 1, 5)
    answers[::2, 0] = np.nan
    write_dataset(tmp_path, [scale(name) for name in "abcd"], answers)
    result = json.loads(
        run_command("simulate", tmp_path, "--people", 300, "--per-respondent", 1, "--reps", 40, "--json").stdout
    )
    assert (result["error_ratio"] < 0.9, result["error_ratio_se"] < 0.15, result["coverage"] > 0.92) == (
        True,
        True,
        True,
    )
    assert result["completes_to_match"] == pytest.approx(
        300 * result["error_ratio"] / result["full_error_ratio"], abs=1
    )
    table = run_command(
        "simulate", tmp_path, "--people", 100, "--margin", 0.05, "--reps", 3, "--plot", tmp_path / "a.svg"
    )
    assert ("±0.05" in table.stdout, table.stdout.count("minutes become")) == (True, 3)
    assert "Asking everything" in (tmp_path / "a.svg").read_text()
    assert "does not go with --people" in run_command("simulate", tmp_path, "--people", 9, "--pool", 5).stderr
