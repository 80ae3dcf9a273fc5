"""Changing a codeframe, and reading one, or codes, from a file."""

import numpy as np
import pytest

from tests.support import coding
from tests.support.coding import CODES, check, opened, shares, supply
from tests.support.studies import command, exported, refused, send


@pytest.fixture
def crowd():
    return coding.made_up(300, np.random.default_rng(0), chances=(0.4, 0.3, 0.2))


@pytest.fixture
def study(local, crowd):
    study = crowd.loaded(local)
    check(study, crowd.truth, 100)
    return study


def upload(study, content, **params):
    return study.client.send("PUT", f"{study.path}/coding/why", files={"file": content}, params=params).json()


def test_a_new_code_has_no_figure_until_the_earlier_checks_are_made_again_and_the_rest_keep_theirs(study, crowd):
    before = study.estimates(question="why")
    (held,) = study.post("/checks/next")["answers"]
    assert study.post("/coding/why/codes", label="Noise")["codes"][-1]["value"] == 4
    *others, new = study.estimates(question="why")
    assert (new["reason"], new["n_checked"]) == ("not_coded", 0)
    # The engine fits one slope to all of a question's codes, so the others move in the last places.
    assert [row["ci_low"] for row in others] == pytest.approx([row["ci_low"] for row in before], abs=1e-3)
    # That answer was handed out without the new code, so its check says nothing of it.
    for _ in range(2):
        study.post("/checks", checks=coding.as_checks([held], crowd.truth))
    assert "101 were checked before a code" in refused(422, study.estimates, by="why")
    assert study.get("/coding/why")["to_check_again"] == 101
    truth = [[*codes, 4] if n % 2 else codes for n, codes in enumerate(crowd.truth)]
    for answer in check(study, truth, 101):
        assert (answer["earlier_codes"], answer["new_codes"]) == (crowd.truth[int(answer["respondent_id"][1:])], [4])
    new = study.estimates(question="why")[-1]
    assert abs(new["estimate"] - 0.5) < 4 * new["std_error"] < 0.25


def test_a_value_that_is_given_to_another_theme_takes_no_checks_with_it_and_the_old_words_bring_them_back(study, crowd):
    before = shares(study)
    changed = study.put("/coding/why", codes=[{"value": 1, "label": "Noise"}, *crowd.codes[1:]])
    assert "Noise" in changed["notes"][0]
    assert shares(study, "reason") == ["not_coded", None, None]
    study.put("/coding/why", codes=crowd.codes)
    assert shares(study) == before


def test_rewording_renumbering_and_reordering_keep_the_checks_and_the_nets(study, crowd):
    study.put("/coding/why", nets={"Either": [1, 2]})
    before = shares(study)
    study.put("/coding/why", codes=[{"value": 1, "label": "Cost"}, *crowd.codes[1:]], reworded=[1])
    swapped = [{"value": 1, "label": "THEME 3."}, {"value": 2, "label": "Theme 2"}, {"value": 3, "label": "Cost"}]
    assert "step of their own" in refused(422, study.put, "/coding/why", codes=swapped, reworded=[1, 3])
    moved = [swapped[0], swapped[1], {"value": 3, "label": "Fares"}]
    assert "step of their own" in refused(422, study.put, "/coding/why", codes=moved, reworded=[3])
    changed = study.put("/coding/why", codes=swapped)
    assert (changed["notes"], changed["nets"]) == ([], {"Either": [2, 3]})
    assert shares(study) == pytest.approx([*before[2::-1], before[3]])


def test_renumbering_changes_the_meaning_of_no_check_under_way_and_of_no_saved_filter(study, crowd):
    handed = study.post("/checks/next")
    about = {name: handed["answers"][0][name] for name in ("question_id", "respondent_id")}
    swapped = [crowd.codes[0] | {"value": 2}, crowd.codes[1] | {"value": 1}, crowd.codes[2]]
    study.adjust(banners={"mine": {"where": ["why:1"]}})
    assert "saved banner 'mine'" in refused(409, study.put, "/coding/why", codes=swapped)
    assert "saved banner 'mine'" in refused(409, study.delete, "/coding/why")
    study.adjust(banners={"mine": {"where": ["why:Theme 1"]}})
    study.put("/coding/why", codes=swapped)
    assert "renumbered" in refused(422, study.post, "/checks", checks=[about | {"codes": [1]}])
    study.post("/checks", checks=[about | {"codes": [1], "edition": handed["editions"]["why"]}])
    assert next(row for row in exported(study, "codes") if about.items() <= row.items())["checked_codes"] == "2"


def test_merged_codes_count_an_answer_once_and_can_be_parted_again(study, crowd):
    check(study, crowd.truth, 200)
    assert study.post("/coding/why/merge", codes=[2], into=1)["codes"][0]["label"] == "Theme 1 / Theme 2"
    assert "has been merged into" in refused(409, study.post, "/coding/why/codes", label="Theme 2")
    assert shares(study) == pytest.approx([crowd.right[:, :2].any(axis=1).mean(), crowd.right[:, 2].mean()])
    assert study.post("/checks/next")["answers"] == []
    (note,) = study.put("/coding/why", codes=crowd.codes, nets={"Net": [2, 3]})["notes"]
    assert "parted again, since a part's old words are back: Theme 1 / Theme 2." in note
    assert shares(study)[:3] == pytest.approx(crowd.right.mean(axis=0))
    assert "net 'Net'" in refused(409, study.post, "/coding/why/merge", codes=[2], into=1)
    study.post("/coding/why/codes", label="Heat")
    assert (
        "without a part of them: Theme 1."
        in study.post("/coding/why/merge", codes=[4], into=1, label="Theme 1")["notes"][0]
    )


@pytest.mark.parametrize(
    ("typed", "label", "description"),
    [
        ({}, "Theme 1 / Theme 2", "Any of: Theme 1; Theme 2"),
        ({"label": "Big"}, "Big", "Any of: Theme 1; Theme 2"),
        ({"description": "Queues"}, "Theme 1 / Theme 2", "Queues"),
        ({"label": "Big", "description": "Queues"}, "Big", "Queues"),
    ],
)
def test_a_merge_is_always_said_and_so_is_its_undoing(local, typed, label, description):
    codes = [{"value": value, "label": f"Theme {value}"} for value in (1, 2)]
    study = opened(local, ["One", "Two"], codes=codes)
    changed = study.put("/coding/why", codes=[codes[0] | typed], merged={"1": [2]})
    assert changed["codes"] == [{"value": 1, "label": label, "description": description}]
    assert changed["notes"][0].endswith(f"Theme 1 and Theme 2 into {label}.")
    assert "parted again" in study.put("/coding/why", codes=codes[:1])["notes"][0]


def test_a_merge_names_every_part_however_long_and_widens_no_saved_filter(local):
    codes = [{"value": n, "label": f"Part {n} {'x' * 60}", "description": "y" * 400} for n in range(5)]
    study = opened(local, ["One"], codes=codes)
    study.adjust(banners={"mine": {"where": ["why:0"]}})
    assert "saved banner" in refused(409, study.post, "/coding/why/merge", codes=[1], into=0, label=codes[0]["label"])
    for value in (2, 3, 4):
        merged = study.post("/coding/why/merge", codes=[value], into=1)["codes"][1]
    assert all(f"Part {n}" in merged[words] for n in range(1, 5) for words in ("label", "description"))


def test_semicolons_in_a_description_are_not_taken_for_more_parts_by_a_later_merge(local):
    codes = [{"value": n, "label": f"Part {n}", "description": "; ".join(["an example"] * 40)} for n in range(3)]
    study = opened(local, ["One"], codes=codes)
    for value in (1, 2):
        (merged, *_) = study.post("/coding/why/merge", codes=[value], into=0)["codes"]
    parts = merged["description"].removeprefix("Any of: ").split("; ")
    assert [part[:19] for part in parts] == [f"Part {n} (an example," for n in range(3)]


def test_a_dry_run_changes_nothing_and_removing_a_codeframe_leaves_only_the_answers(study, crowd):
    before = shares(study)
    assert "removed" in study.put("/coding/why?dry_run=true", codes=crowd.codes[1:])["notes"][0]
    assert shares(study) == before
    study.delete("/coding/why")
    assert [row["question_id"] for row in study.estimates()] == ["a"]
    study.put("/coding/why", codes=crowd.codes)
    assert (shares(study, "n_checked"), shares(study, "reason")) == ([0] * 3, ["not_coded"] * 3)


@pytest.mark.parametrize(
    ("question", "body", "cause"),
    [
        ("a", {"codes": CODES}, "not a text question"),
        ("nothing", {"codes": CODES}, "no question"),
        ("why", {"codes": []}, "at least one"),
        ("why", {"codes": [*CODES, {"value": 1, "label": "Other"}]}, "the value 1"),
        ("why", {"codes": [*CODES, {"value": 4, "label": "price"}]}, "the label"),
        ("why", {"codes": CODES, "nets": {"Net": [9]}}, "has 9"),
        ("why", {"codes": CODES, "nets": {"Net": [1, 2], "NET": [2, 3]}}, "are one name"),
        ("why", {"codes": CODES, "nets": {"Net": [1, 2], " Net": [2, 3]}}, "are one name"),
        ("why", {"codes": CODES, "nets": {" 4": [1, 2]}}, "in words"),
        ("why", {"codes": CODES, "nets": {"A|B": [1, 2]}}, "without |"),
        ("why", {"codes": CODES, "model": "unknown"}, "operator's settings"),
        ("why", {"codes": CODES, "merged": {"1": [2]}}, "before and after"),
        ("why", {"codes": [{"value": n, "label": f"C{n}"} for n in range(301)]}, "300"),
    ],
)
def test_a_codeframe_that_cannot_be_right_is_refused(local, question, body, cause):
    assert cause in refused(422, opened(local, ["Fine"], codes=None).put, f"/coding/{question}", **body)


@pytest.mark.parametrize("spelling", ["ON BOARD", "On board.", "On\N{NO-BREAK SPACE}board", "on board | On board"])
def test_a_net_that_is_spelt_in_two_ways_is_one_net(local, spelling):
    text = f"label,net\nSeats,On board\nHeat,On board\nNoise,{spelling}\nFood,{spelling}\n"
    assert upload(opened(local, ["Fine"], codes=None), text.encode())["nets"] == {"On board": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("change", "is_changed"),
    [
        ({"codes": CODES[:2], "merged": {"2": [3]}, "nets": {"Net": [1, 2]}}, True),
        ({"codes": CODES[1:], "merged": {"3": [1]}, "nets": {"Net": [2]}}, True),
        ({"codes": CODES[1:]}, True),
        ({"codes": CODES[1:], "merged": {"2": [1]}}, False),
        ({"codes": [CODES[0] | {"value": 9}, *CODES[1:]]}, False),
        ({"codes": [CODES[0] | {"label": "Fares"}, *CODES[1:]]}, False),
    ],
)
def test_a_note_names_a_net_that_gains_or_loses_a_code(local, change, is_changed):
    notes = opened(local, ["Fine"], nets={"Net": [1, 2]}).put("/coding/why", **change)["notes"]
    assert any(note.endswith("their figures change: Net.") for note in notes) is is_changed


def test_a_filter_that_could_be_a_code_or_a_net_is_refused(study, crowd):
    check(study, crowd.truth, 200)
    nets = {"Theme 1": [1, 2], "Theme 3": [3]}
    study.adjust(banners={"mine": {"where": ["why:Theme 1"]}})
    assert "saved banner 'mine'" in refused(409, study.put, "/coding/why", nets=nets)
    study.adjust(banners={"mine": {"where": ["why:1"]}})
    study.put("/coding/why", nets=nets)
    assert "both a code and a net" in refused(422, study.estimates, where="why:Theme 1")
    assert study.estimates(question="a", where="why:1")[0]["n"] == crowd.right[:, 0].sum()
    assert study.estimates(question="a", where="why:Theme 3")[0]["n"] == crowd.right[:, 2].sum()


def test_a_codeframe_is_read_from_a_table_and_its_export_reads_back(local):
    study = opened(local, ["Fine"], codes=None)
    text = 'Codes\n\nCode;Label;Description;Net;Owner\n10;Größe;"Too big; small";Any | Size;\n2.0;Price;;Any|Size;x\n'
    changed = upload(study, text.encode("utf-16"), model="supplied")
    assert [list(code.values()) for code in changed["codes"]] == [[10, "Größe", "Too big; small"], [2, "Price", ""]]
    assert (changed["nets"], changed["ignored_columns"]) == ({"Any": [10, 2], "Size": [10, 2]}, ["Owner"])
    assert upload(study, study.client.send("GET", f"{study.path}/exports/codeframes.xlsx").content) == changed | {
        "ignored_columns": []
    }
    assert [code["value"] for code in upload(study, b"label\nPrice\nSpeed\n")["codes"]] == [2, 11]
    assert "row 3, column 'value': row 2 has the same" in refused(422, upload, study, b"value,label\n1,A\n1,B\n")
    assert "in words" in refused(422, upload, study, b"label,net\nPrice,1\nFees,1\n")
    assert "unmerged cells" in refused(422, upload, study, b"label,net\nPrice,Money\nFees,\n")
    upload(study, b"label\nNone\nSome\n")
    assert "or no code" in refused(422, send, study, "id,codes\np0,none\n", "/coding/why/checks")
    assert send(study, "id,codes,unsure\np0,[],1.0\n", "/coding/why/predictions")["stored"] == 1
    assert "row 2, column 'value'" in refused(422, upload, study, b"value,label\n1.5,A\n")


@pytest.mark.parametrize(
    "text",
    [
        "respondent_id,codes\np0,1|3\np1,none\np2,\np3,2\nnobody,1\n",
        'ID;Codes\r\np0;"1, 3"\r\np1;None\r\np2;\r\np3;2.0\r\nnobody;1\r\n',
        "id,code1,code2\np0,3,1\np1,none,\np2,,\np3,,2\nnobody,1,\n",
        "id,codes\np0,price | Staff\np1,none\np2,\np3,Speed\nnobody,1\n",
    ],
)
def test_codes_are_read_as_people_write_them_and_what_is_left_out_is_named(local, text):
    study = opened(local, ["One", "Two", "Three", "Four"])
    for route, column in (("predictions", "model_codes"), ("checks", "checked_codes")):
        stored = send(study, text, f"/coding/why/{route}")
        assert (stored["stored"], [row["respondent_id"] for row in stored["left_out"]]) == (3, ["nobody"])
        assert "taken as not coded: 1" in stored["notes"][-1]
        assert [row[column] for row in exported(study, "codes")] == ["1|3", "none", "", "2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,codes\np0,1\np1,4\n", "row 3, column 'codes': '4' is not"),
        ("id,codes\np0,1.3\n", "'1.3' is not"),
        ("id,codes\np0,1\np0,2\n", "row 2 has the same"),
        ("id,code1,code2\np0,0,1\np1,1,0\n", "a tick for each code"),
        ("id,codes,unsure\np0,1,maybe\n", "write 1 or 0"),
        ("id,text\np0,1\n", "add a column named codes"),
        ("id,codes\nnobody,1\n", "no such respondent"),
    ],
)
def test_a_file_of_codes_that_is_unclear_stores_nothing(local, text, cause):
    study = opened(local, ["One", "Two"])
    assert cause in refused(422, send, study, text, "/coding/why/predictions")
    assert study.get("/coding/why")["coded_by_model"] == 0


def test_codes_are_supplied_only_to_a_question_that_expects_them(local):
    assert "supplied first" in refused(409, supply, opened(local, ["One"], model=None), [[1]])
    assert "no codeframe" in refused(409, supply, opened(local, ["One"], codes=None), [[1]])


def test_the_commands_set_a_codeframe_and_upload_codes(local, tmp_path):
    study = opened(local, ["One", "Two"], codes=None)
    (tmp_path / "frame.csv").write_text("label\nPrice\nSpeed\n")
    (tmp_path / "codes.csv").write_text("id,codes\np0,1\np1,1|2\n")
    assert "has 2 codes" in command(local, f"coding set {study.id} why {tmp_path}/frame.csv --model supplied")
    assert "stored: 2" in command(local, f"coding upload {study.id} why {tmp_path}/codes.csv --by model")
    command(local, f"coding set {study.id} why --model none")
    assert (study.get("/coding/why")["model"], shares(study)) == (None, [1, 0.5])
    assert " ".join(command(local, f"coding status {study.id}").split()).endswith("why 2 2 0 0 0 0.050 2")
