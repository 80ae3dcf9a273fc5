"""A study made from a data file has that file's figures, and says what it guessed."""

import json

import numpy as np
import pandas
import pyreadstat
import pytest
from pytest import approx

from tests.support.data_files import AGREE, notes, opinions, roles, saved, shares
from tests.support.studies import command, estimate_of, exported, refused, scale

NAN = np.nan


@pytest.fixture
def load(local, tmp_path):
    """Save some columns and load them. This gives the study and the reply."""

    def loaded(columns, labels=None, texts=None, suffix=".sav", name="wave", saving=None, **params):
        path = saved(tmp_path / f"{name}{suffix}", columns, labels, texts, **saving or {})
        return local.client.study(name), local.client.load(path, name, **params)

    return loaded


def options(study, name):
    question = next(question for question in study.get()["questions"] if question["id"] == name)
    return [option["label"] for option in question["options"]]


@pytest.mark.parametrize("suffix", [".sav", ".zsav", ".dta", ".csv", ".xlsx"])
def test_every_format_gives_the_files_own_figures(service, tmp_path, suffix):
    table, _ = pyreadstat.read_sav(opinions(tmp_path / "direct.sav"))
    loaded = service.client.load(opinions(tmp_path / f"wave{suffix}"), "wave")
    study = service.client.study("wave")
    assert roles(loaded) == {"id": "id", "region": "attribute", "weight": "weight"} | dict.fromkeys(
        table.columns[3:], "choice"
    )
    assert {column["grid"] for column in loaded["columns"][3:]} == {"view"}
    assert study.get()["state"] == "closed"
    assert estimate_of(study, "view1")["estimate"] == approx(table.view1.mean())
    weighted = table.groupby("view2").weight.sum() / table.weight.sum()
    assert list(shares(study, "view2", weights="auto").values()) == approx(list(weighted))


def test_figures_say_when_they_leave_the_files_weights_unused(local, tmp_path):
    local.client.load(opinions(tmp_path / "wave.sav"), "wave")
    study = local.client.study("wave")
    assert any("not weighted" in note for note in study.get("/estimates")["notes"])
    assert not any("not weighted" in note for note in study.get("/estimates", weights="auto")["notes"])


@pytest.mark.parametrize(
    ("values", "labels", "saving", "mean", "base"),
    [
        ([1, 2, 3, 4, 5, 7], AGREE | {7: "Odd"}, {"missing_ranges": {"q": [7]}}, 3, 5),
        ([1, 2, 3, 4, 5, 8], AGREE | {8: "Don't know"}, {}, 3, 5),
        ([1, 2, 3, 4, 5, -1], AGREE | {-1: "Not asked"}, {}, 3, 5),
        ([1, 2, 3, 4, 5, 99], {}, {}, 3, 5),
        ([1, 2, 3, 4, 5, 9], {}, {}, 3, 5),
        ([1, 2, 3, 4, 5, 8, 9], {}, {}, 3, 5),
        ([1, 2, 3, 4, 5, 7], {}, {}, 3, 5),
        ([2, 3, 4, 5, 9], {}, {}, 3.5, 4),
        ([3, 4, 6, 8], {}, {}, 5.25, 4),
        ([*range(12)], {0: "Bad", 10: "Good", 11: "No experience"}, {}, 5, 11),
        ([1, 2, 3], {1: "Not available", 2: "Refused (by the bank)", 3: "Don't know how to apply"}, {}, 2, 3),
        ([1, 2, 3, 4, 5, 6, 7, 8, 9], {}, {}, 5, 9),
        ([1, 2, 3], {1: "Unlikely", 2: "Not sure", 3: "Likely"}, {}, 2, 3),
        ([18, 30, 42, 999, -9], {}, {}, 30, 3),
        ([3, 20, 40, 97], {97: "97 or more"}, {}, 40, 4),
        ([1, 2, 3], {1: "Had it", 2: "Refused the vaccine", 3: "Not asked by my doctor"}, {}, 2, 3),
    ],
)
def test_only_what_is_no_answer_leaves_the_base(load, values, labels, saving, mean, base):
    study, _ = load({"q": values * 10}, {"q": labels} if labels else None, saving=saving)
    row = estimate_of(study, "q")
    assert (row["estimate"], row["n"]) == (approx(mean), 10 * base)


def test_a_guessed_missing_value_is_named_and_can_be_overruled(load):
    _, loaded = load({"q": [1, 2, 3, 4, 5, 9] * 10}, dry_run=True)
    assert "q: taken as missing, since they stand apart from its answers: 9" in notes(loaded)
    study, _ = load({"q": [1, 2, 3, 4, 5, 9] * 10}, missing=["q="])
    assert estimate_of(study, "q")["estimate"] == approx(4)


@pytest.mark.parametrize(("suffix", "labels"), [(".sav", {0: "Not at all", 10: "Extremely"}), (".csv", {})])
def test_a_point_that_nobody_chose_stays_on_its_scale(load, suffix, labels):
    study, _ = load({"id": range(50), "q": [0, 1, 2, 3, 4, 5, 6, 7, 8, 10] * 5}, {"q": labels}, suffix=suffix)
    assert options(study, "q")[8:10] == ["8", "9"]
    assert estimate_of(study, "q", top=2)["estimate"] == approx(0.1)


def test_a_range_and_an_order_can_be_stated(load):
    columns = {"q": [1, 2, 3, 4] * 10, "spend": [5.5, 20, 70, 90] * 10, "size": ["Huge", "Tiny", "tiny", "Big"] * 10}
    study, _ = load(columns, suffix=".csv", values=["q=1..5", "spend=0..500", "size=Tiny|Small|Big|Huge"])
    assert estimate_of(study, "q", top=2)["estimate"] == approx(0.25)
    assert study.get()["questions"][1]["max"] == 500
    assert estimate_of(study, "size")["estimate"] == approx(2.25)


@pytest.mark.parametrize(
    ("correction", "cause"),
    [
        ({"column": ["size=scale"]}, "nothing says in which order"),
        ({"values": ["size=Tiny|Big"]}, "also has 'Huge'"),
        ({"values": ["spend=0..80"]}, "'90' is out of range"),
        ({"values": ["spend=0..100"], "column": ["spend=attribute"]}, "not read as a number or a choice"),
        ({"column": ["absent=number"]}, "no column 'absent'"),
        ({"missing": ["spend=7"]}, "no value '7'"),
    ],
)
def test_a_correction_that_cannot_hold_is_refused(local, load, correction, cause):
    columns = {"spend": [5.5, 20, 90] * 10, "size": ["Huge", "Tiny", "Big"] * 10}
    assert cause in refused(422, load, columns, suffix=".csv", **correction)
    assert local.client.studies() == []


def test_bands_of_numbers_go_in_their_own_order(load):
    study, _ = load(
        {"id": range(40), "visits": ["10+", "1-2", "6-10", "3-5"] * 10}, suffix=".csv", column=["visits=scale"]
    )
    assert options(study, "visits") == ["1-2", "3-5", "6-10", "10+"]


@pytest.mark.parametrize(
    ("columns", "labels", "params", "expected"),
    [
        ({"mode_1": [1, 0, 0, NAN], "mode_2": [1, 1, 0, NAN]}, {}, {}, [1 / 3, 2 / 3]),
        ({"mode_1": [1, NAN, NAN, NAN], "mode_2": [1, 1, NAN, NAN]}, {}, {}, [1 / 2, 1]),
        ({"mode_1": [1, NAN, NAN, NAN], "mode_2": [1, 1, NAN, NAN]}, {}, {"unticked": "none"}, [1 / 4, 1 / 2]),
        (
            {"first": [1, 2, 3, NAN], "second": [2, NAN, NAN, NAN]},
            {name: {1: "Bus", 2: "Car", 3: "Train"} for name in ("first", "second")},
            {"multi": ["mode=first,second"]},
            [1 / 3, 2 / 3, 1 / 3],
        ),
        ({"mode": ["Bus;Car", "Car", "Bus", ""]}, {}, {}, [2 / 3, 2 / 3]),
        ({"mode": ["Bus, Car, as driver", "Car, as driver", "Bus", ""]}, {}, {}, [2 / 3, 2 / 3]),
        (
            {"mode": ["Amazon, eBay", "Amazon", "Zalando", "Amazon, Zalando"]},
            {},
            {"column": ["mode=multi"]},
            [0.75, 0.25, 0.5],
        ),
    ],
    ids=[
        "zeros",
        "only ticks",
        "everyone was asked",
        "mentions",
        "lists",
        "a comma in a label",
        "an option that is never alone",
    ],
)
def test_multi_selects_have_the_right_base(load, columns, labels, params, expected):
    columns = {"q": [1, 2, 3, 4] * 10} | {name: values * 10 for name, values in columns.items()}
    study, _ = load(columns, labels, **params)
    assert list(shares(study, "mode").values()) == approx(expected)


def test_options_that_were_put_to_different_people_keep_their_own_bases(load):
    study, loaded = load({"mode_1": [1, 0, NAN, NAN] * 10, "mode_2": [1, 1, 1, 0] * 10})
    assert "each is a question with its own base" in notes(loaded)
    assert [(row["estimate"], row["n"]) for row in study.estimates()] == [(0.5, 20), (0.75, 40)]


@pytest.mark.parametrize(
    ("name", "label", "values", "role"),
    [
        ("weight", "Your weight in kg", [60.5, 72.1, 90.3], "number"),
        ("wta_price", "", [0.5, 1.2, 1.4], "number"),
        ("wt_final", "", [0.5, 1.2, 1.4], "weight"),
        ("finished", "Did you finish high school?", [0, 1, 1], "choice"),
        ("finished", "Finished high school", [0, 1, 1], "choice"),
        ("city", "", ["Portland, OR", "Salem, OR", "Portland, ME"], "choice"),
        ("finished", "Finished", [0, 1, 1], "ending"),
        ("duration", "How many years have you lived here?", [1, 20, 35], "number"),
        ("IPAddress", "IP Address", ["192.0.2.1", "192.0.2.2", "192.0.2.3"], "ignore"),
    ],
)
def test_a_name_alone_does_not_decide_a_role(load, name, label, values, role):
    study, loaded = load({"q": [1, 2, 3] * 10, name: values * 10}, texts=["Q", label])
    assert roles(loaded)[name] == role
    assert estimate_of(study, "q")["n"] == (20 if role == "ending" else 30)
    assert ("so do not count: 10" in notes(loaded)) == (role == "ending")


def test_a_row_of_labels_is_no_person(load):
    study, loaded = load({"a": ["How good?", *[1, 2, 3] * 5], "b": ["How much?", *[0, 25, 50] * 5]}, suffix=".csv")
    assert "Row 2 is taken for the columns' labels" in notes(loaded)
    assert [(row["estimate"], row["n"]) for row in study.estimates()] == [(approx(2), 15), (approx(25), 15)]


@pytest.mark.parametrize(
    ("first", "people"), [(["Id", "Do you drive?", "Rate us"], 40), (["R0", "Yes", "two"], 41), (["R0", "", "ten"], 41)]
)
def test_a_row_of_labels_is_told_from_an_odd_person(load, first, people):
    rows = [first, *([f"R{n}", ("Yes", "No")[n % 2], n % 5] for n in range(1, 41))]
    _, loaded = load(pandas.DataFrame(rows, columns=["id", "drives", "rating"]), suffix=".csv", dry_run=True)
    assert loaded["rows"] == people


def test_numbers_with_a_typed_refusal_are_numbers(load):
    study, _ = load({"id": range(42), "hours": [*range(40), "Refused", 999]}, suffix=".csv")
    row = estimate_of(study, "hours")
    assert (row["estimate"], row["n"]) == (approx(19.5), 40)


def test_euros_that_may_have_a_point_for_thousands_are_refused(load):
    columns = {"q": [1, 2], "rent": ["€824", "€2.634"]}
    assert "decimals or thousands" in refused(422, load, columns, suffix=".csv")


def test_lists_that_all_have_two_options_are_multi_selects(load):
    lists = ["Bus;Car", "Bus;Train", "Bus;Walk", "Car;Train", "Car;Walk"] * 8
    study, _ = load({"id": range(40), "mode": lists}, suffix=".csv")
    assert shares(study, "mode") == approx({"Bus": 0.6, "Car": 0.6, "Train": 0.4, "Walk": 0.4})


def test_shares_among_percentages_are_refused(load):
    assert "a share or a percentage" in refused(422, load, {"q": [1, 2], "part": ["45%", "0.45"]}, suffix=".csv")


@pytest.mark.parametrize(("labels", "changed"), [({0: "Warm", 100: "Cold"}, "wording"), ({}, "scale")])
def test_a_number_on_another_scale_is_not_compared(load, labels, changed):
    first = [*range(0, 101, 5)]
    load({"q": first}, {"q": {0: "Cold", 100: "Warm"}} if labels else {}, name="first")
    study, _ = load({"q": first if labels else [*range(21)]}, {"q": labels}, follows="first")
    assert study.get("/trend")["series"][0]["points"][1]["changed"] == changed


def test_a_damaged_weight_is_named_and_not_passed_over(load):
    columns = {"q": [1, 2] * 10, "weight": ["#DIV/0!", *[0.5] * 9, *[1.5] * 10]}
    assert "row 2, column 'weight'" in refused(422, load, columns, suffix=".csv")


def test_amounts_with_a_sign_are_numbers(load):
    study, _ = load({"spend": ["$1,000", "-$49", "$99"] * 5, "part": ["45%", "6%", "99%"] * 5}, suffix=".csv")
    assert [row["estimate"] for row in study.estimates()] == approx([350, 50])


def test_a_column_of_unclear_numbers_can_be_left_out(local, tmp_path):
    (path := tmp_path / "de.csv").write_text("note;Einkommen\n" + "1;4.222\n2;1.500\n" * 5)
    assert "decimals or thousands" in refused(422, local.client.load, path, "de")
    assert local.client.load(path, "de", column=["Einkommen=ignore"])["questions"] == 1


@pytest.mark.parametrize("is_alike", [True, False])
def test_a_second_sheet_is_never_passed_over_in_silence(local, tmp_path, is_alike):
    table = pandas.DataFrame({"a": [1, 2, 3], "b": [3, 2, 1]})
    with pandas.ExcelWriter(path := tmp_path / "two.xlsx") as workbook:
        table.to_excel(workbook, sheet_name="Main", index=False)
        (table if is_alike else table.add_prefix("x")).to_excel(workbook, sheet_name="Boost", index=False)
    if is_alike:
        assert "'Boost' has the same columns" in refused(422, local.client.load, path, "two")
    else:
        assert "Only the sheet 'Main' was read, and not 'Boost'" in notes(local.client.load(path, "two"))


def test_the_next_wave_keeps_the_scales_that_it_shares_with_the_last(load):
    brands = {1: "Acme", 2: "Bolt"}
    first = {
        "brand": [1, 1, 1, 2],
        "spend": [5.5, 20, 70, 900],
        "mode_1": [1, 1, 1, 0],
        "mode_2": [0, 0, 0, 1],
        "q": [1, 2] * 2,
    }
    second = {
        "brand": [1, 1, 1, 2],
        "spend": [5.5, 20, 70, 500],
        "mode_2": [1, 1, 1, 0],
        "mode_1": [0] * 4,
        "q": [1, 2, 3, 3],
    }
    load({name: values * 50 for name, values in first.items()}, {"brand": brands}, name="first")
    study, loaded = load(
        {name: values * 50 for name, values in second.items()}, {"brand": {1: "bolt", 2: "acme"}}, follows="first"
    )
    changes = {(line["question_id"], line["label"]): line["points"][1] for line in study.get("/trend")["series"]}
    assert changes.pop(("q", None))["changed"] == "scale"
    assert "no change will be tested for q," in notes(loaded)
    assert {name: point["change"]["estimate"] for name, point in changes.items()} == approx(
        {("brand", None): 0.5, ("spend", None): -100, ("mode", "mode_1"): -0.75, ("mode", "mode_2"): 0.5}
    )


@pytest.mark.parametrize(
    ("ids", "params", "shared"),
    [(range(1, 41), {}, 0), (range(1, 41), {"id_column": "id"}, 40), ([f"p{n}" for n in range(40)], {}, 40)],
)
def test_row_numbers_are_not_taken_for_a_panel(load, ids, params, shared):
    columns = {"id": list(ids), "q": [1, 2, 3, 4] * 10}
    load(columns, name="first")
    study, _ = load(columns, follows="first", **params)
    assert study.get("/trend")["series"][0]["points"][1]["change"]["n_shared"] == shared


def test_an_import_matches_a_data_files_values_by_their_labels(local, tmp_path):
    study = local.create(scale("a", options=3))
    reversed_labels = {"a": {1: "Level 3", 2: "Level 2", 3: "Level 1"}}
    path = saved(tmp_path / "more.sav", {"id": ["x", "y", "z"], "a": [1, 1, 2]}, reversed_labels)
    command(local, f"import {study.id} answers {path}")
    assert [row["a"] for row in exported(study, "answers-wide")] == ["3", "3", "2"]


def test_our_own_export_loads_to_the_same_figures(local, load, tmp_path):
    columns = {"q": [1, 2, 3, 4, 5, 8] * 10, "mode_1": [1, 0, 0] * 20, "mode_2": [1, 1, 0] * 20, "wt": [0.5, 1.5] * 30}
    study, _ = load(columns | {"a_1": [1, 0] * 30, "a_2": [0, 0, 1] * 20}, {"q": AGREE | {8: "Don't know"}})
    (path := tmp_path / "again.sav").write_bytes(
        local.client.send("GET", f"{study.path}/exports/answers-wide.sav").content
    )
    local.client.load(path, "again")
    first, second = (
        [(row["estimate"], row["n"]) for row in each.estimates(weights="auto")]
        for each in (study, local.client.study("again"))
    )
    assert np.ravel(second) == approx(np.ravel(first))


@pytest.mark.parametrize("kept", [0.02, 0.3, 0.9])
def test_a_file_that_is_cut_short_makes_no_study(local, tmp_path, kept):
    content = (path := opinions(tmp_path / "wave.sav")).read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    assert "wave.sav" in refused(422, local.client.load, path, "wave")
    assert local.client.studies() == []


@pytest.mark.parametrize("role", ["analyst", "field"])
def test_only_an_admin_loads_or_plans(local, tmp_path, role):
    keyed = local.with_key(local.create(), role)
    refused(403, keyed.client.load, opinions(tmp_path / "wave.sav"), "wave")
    refused(403, keyed.post, "/plan")


def test_a_dry_run_shows_the_guesses_and_stores_nothing(local, tmp_path):
    shown = command(local, f"load {opinions(tmp_path / 'wave.sav')} --dry-run")
    assert "in the grid view" in shown
    assert "8 questions from 400 rows" in shown
    assert local.client.studies() == []


def test_a_simulation_takes_a_file_a_study_or_its_zip_alike(local, tmp_path):
    local.client.load(path := opinions(tmp_path / "wave.sav"), "wave")
    (zipped := tmp_path / "wave.zip").write_bytes(
        local.client.send("GET", "/v1/studies/wave/exports/dataset.zip").content
    )
    outputs = [
        command(local, f"simulate {source} --people 100 --per-respondent 4 --reps 2 --json")
        for source in (path, "wave", zipped)
    ]
    first, *others = (json.loads(output[output.index("{") :]) for output in outputs)
    assert others == [first, first]
