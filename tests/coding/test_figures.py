"""A coded question's figures, in every view."""

import io

import numpy as np
import openpyxl
import pytest

from tests.support import coding
from tests.support.coding import CODES, WHY, check, look_up, opened, shares, supply, write_in
from tests.support.servers import ADMIN_KEY
from tests.support.studies import command, exported, refused, scale, send, signed_in, tick_all

ENDS = ("n", "estimate", "std_error", "ci_low", "ci_high")
POPULATION = {"region": coding.Coverage.TARGETS}


@pytest.fixture
def crowd():
    return coding.made_up(600, np.random.default_rng(0))


def table_of(study, question="why", **params):
    return study.get("/tables", question=question, **params)["tables"][0]


def sheet_of(study, name, **params):
    content = study.client.send("GET", f"{study.path}/exports/tables.xlsx", params=params).content
    return {row[0].value: row[1:] for row in openpyxl.load_workbook(io.BytesIO(content))[name].rows}


def report(study, name, **params):
    return study.client.send("GET", f"{study.path}/exports/{name}.md", params=params).text


def test_with_too_few_checks_the_models_shares_are_marked_everywhere_and_have_no_interval_or_letter(local, crowd):
    study = crowd.loaded(local)
    rows = study.estimates(question="why")
    assert [row["estimate"] for row in rows] == pytest.approx(crowd.model.mean(axis=0))
    assert [(row["option"], row["n"], row["n_checked"]) for row in rows] == [(n, 600, 0) for n in range(1, 7)]
    check(study, crowd.truth, 15)
    for row in study.estimates(question="why", by="region"):
        assert (row["reason"], row["ci_low"], row["std_error"], row["human_mean"]) == ("model_alone", None, None, None)
    book = study.get("/tables", banner="region", question="why")
    cells = [cell for row in book["tables"][0]["rows"] for cell in row["cells"]]
    assert {(cell["reason"], cell["ci_high"], tuple(cell["above"])) for cell in cells} == {("model_alone", None, ())}
    assert any(note.startswith("† marks") for note in book["notes"])
    differences = study.get("/differences", question="why", where="region:West")["differences"]
    assert {(row["reason"], row["estimate"]) for row in differences} == {("model_alone", None)}

    assert {cell.number_format for cell in sheet_of(study, "Tables", banner="region")["Theme 1"]} == {'0%"†"'}
    assert "%†" in command(local, f"tables {study.id}")
    assert "†" in command(local, f"estimates {study.id}")
    assert "its figures are the model's alone" in report(study, "methods")
    http, _ = signed_in(local, ADMIN_KEY)
    for page in ("questions?", "tables?banner=region", "question?id=why&banner=region&modelled=true"):
        assert "†</abbr>" in http.get(f"/dashboard/studies/{study.id}/{page}").text


def test_when_every_answer_is_checked_it_is_just_a_tick_all(service, crowd):
    nets = {"Either": [1, 2]}
    study = opened(service, crowd.texts, codes=crowd.codes, nets=nets, columns={"region": crowd.group})
    study.adjust(population=POPULATION)
    crowd.supply_to(study)
    check(study, crowd.truth, 50)
    look_up(study, crowd.truth, range(0, 600, 2))
    check(study, crowd.truth, 600)
    ticks = tick_all("why", *(code["label"] for code in crowd.codes), nets=nets)
    twin = service.create(
        scale("a"), ticks, per_respondent=2, budget=10**6, attributes=["region"], population=POPULATION
    )
    write_in(twin, list(map(str, crowd.truth)), region=crowd.group)
    ours, theirs = (table_of(each, banner="region", weights="raked") for each in (study, twin))
    assert ours["bases"] == theirs["bases"]
    assert ours["n_checked"] == [base["n"] for base in ours["bases"]]
    for row, other in zip(ours["rows"], theirs["rows"], strict=True):
        for cell, plain in zip(row["cells"], other["cells"], strict=True):
            assert [cell[name] for name in ENDS] == pytest.approx([plain[name] for name in ENDS])
            assert cell["above"] == plain["above"]
    assert any(cell["above"] for cell in ours["rows"][0]["cells"])
    as_columns = [table_of(each, "a", banner="why")["rows"][0]["cells"] for each in (study, twin)]
    assert [cell["estimate"] for cell in as_columns[0]] == pytest.approx([cell["estimate"] for cell in as_columns[1]])


def test_checks_undo_a_models_bias_and_their_error_widens_the_interval(local, crowd, seeded_draws):
    crowd.model[::2, 0] = False
    study = crowd.loaded(local)
    assert shares(study)[0] < crowd.right[:, 0].mean() - 0.15
    widths = []
    for count in (100, 200, 300):
        check(study, crowd.truth, count)
        row = study.estimates(question="why")[0]
        assert row["ci_low"] < crowd.right[:, 0].mean() < row["ci_high"]
        widths.append(row["ci_high"] - row["ci_low"])
    assert widths[0] > 1.3 * widths[1] > 1.3 * widths[2]
    assert (row["estimate"], row["n_checked"]) == (pytest.approx(crowd.right[:, 0].mean()), 600)


def test_every_view_gives_the_same_figures_and_coding_moves_no_other_questions(local, crowd):
    study = opened(local, crowd.texts, codes=None, columns={"region": crowd.group}, population=POPULATION)
    view = {"banner": "region", "weights": "raked"}
    before = study.get("/tables", modelled=True, **view)["tables"]
    assert "until it has a codeframe" in refused(422, study.estimates, question="why")
    study.put("/coding/why", model="supplied", codes=crowd.codes, nets={"Either": [1, 2]})
    crowd.supply_to(study)
    check(study, crowd.truth, 200)
    book = study.get("/tables", modelled=True, **view)
    assert book["tables"][0] == before[0]
    assert "Open questions are never modelled: why." in book["notes"]
    table = table_of(study, **view)
    by_group = study.estimates(question="why", by="region", weights="raked")
    in_sheet = sheet_of(study, "Tables", **view)
    for row, modelled in zip(table["rows"], book["tables"][1]["rows"], strict=True):
        figures = [cell["estimate"] for cell in row["cells"]]
        assert [cell["estimate"] for cell in modelled["cells"]] == figures
        assert [cell.value for cell in in_sheet[row["label"]]] == pytest.approx(figures)
        same = [[each[name] for name in ENDS] for each in by_group if each["label"] == row["label"]]
        assert np.allclose(same, [[cell[name] for name in ENDS] for cell in row["cells"][1:]])
    assert [cell.value for cell in in_sheet["Checked by people"]] == table["n_checked"]
    first, second, *_, net = (row["cells"][0]["estimate"] for row in table["rows"])
    assert max(first, second) <= net <= first + second
    assert "cannot allow" in refused(422, study.get, "/regression", question="why", option=1)


def test_correcting_answers_that_someone_chose_is_never_counted_twice(local, crowd, seeded_draws):
    """The sample already stands for the model's errors, so mending the rest by hand must not move the figure again."""
    crowd.model[:, 0] &= np.arange(600) % 4 == 0
    wrong = np.flatnonzero(crowd.model[:, 0] != crowd.right[:, 0])
    for is_before in (True, False):
        study = crowd.loaded(local)
        drawn = [] if is_before else [int(each["respondent_id"][1:]) for each in check(study, crowd.truth, 150)]
        earlier = shares(study)[0]
        assert "not a random sample" in look_up(study, crowd.truth, np.setdiff1d(wrong, drawn))["notes"][0]
        if is_before:
            assert (shares(study)[0], shares(study, "ci_low")[0]) == (pytest.approx(crowd.right[:, 0].mean()), None)
            check(study, crowd.truth, 100)
        else:
            assert shares(study)[0] == pytest.approx(earlier, abs=0.01)
        row = study.estimates(question="why")[0]
        assert row["ci_low"] < crowd.right[:, 0].mean() < row["ci_high"]


def test_a_column_that_people_coded_whole_is_exact_and_one_with_few_checks_is_marked(local, crowd, seeded_draws):
    crowd.group = np.where(np.arange(600) < 12, "Isles", np.where(np.arange(600) < 24, "Hills", crowd.group))
    study = crowd.loaded(local)
    check(study, crowd.truth, 60)
    look_up(study, crowd.truth, range(12))
    assert shares(study, where="region:Isles") == pytest.approx(crowd.right[:12].mean(axis=0))
    assert set(shares(study, "reason", where="region:Isles")) == {None}
    assert set(shares(study, "reason", where="region:Hills")) == {"model_alone"}


def test_a_few_late_answers_widen_the_intervals_and_many_suspend_them_until_checking_catches_up(local, seeded_draws):
    crowd = coding.made_up(1200, np.random.default_rng(1))
    study = crowd[:600].loaded(local)
    check(study, crowd.truth, 100)
    widths = [np.subtract(shares(study, "ci_high"), shares(study, "ci_low"))]
    for start, end in ((600, 660), (660, 1200)):
        write_in(study, crowd.texts[start:end], start)
        crowd[start:end].supply_to(study, start)
        if end == 660:
            assert (np.subtract(shares(study, "ci_high"), shares(study, "ci_low")) > widths[0]).all()
            assert "came after the last check: 60" in study.get("/estimates")["notes"][0]
    assert set(shares(study, "reason")) == {"model_alone"}
    handed = check(study, crowd.truth, 50)
    assert all(int(each["respondent_id"][1:]) >= 600 for each in handed)
    assert set(shares(study, "reason")) == {None}


def test_checks_do_not_count_while_an_answer_before_them_is_passed_over(local, crowd):
    study = crowd.loaded(local)
    passed_over, *rest = study.post("/checks/next", count=100)["answers"]
    study.post("/checks", checks=coding.as_checks(rest, crowd.truth))
    assert set(shares(study, "reason")) == {"model_alone"}
    assert "before them are checked: 99" in study.get("/estimates")["notes"][0]
    assert study.get("/coding/why")["waiting_checks"] == 99
    local.clock.advance(601)
    assert check(study, crowd.truth, 1) == [passed_over]
    assert set(shares(study, "reason")) == {None}


def test_people_alone_give_no_figure_until_enough_are_coded_and_then_a_plain_samples(local, crowd):
    study = opened(local, crowd.texts, None, crowd.codes)
    check(study, crowd.truth, 10)
    assert {(row["reason"], row["estimate"]) for row in study.estimates(question="why")} == {("not_coded", None)}
    check(study, crowd.truth, 110)
    row = study.estimates(question="why")[0]
    assert row["estimate"] == pytest.approx(row["human_mean"])
    assert row["std_error"] == pytest.approx(np.sqrt(0.43 * 0.57 / 120), rel=0.1)


def test_columns_by_a_coded_question_hold_the_checked_answers_and_none_that_the_model_misplaced(local, crowd):
    crowd.model[:, 0] = np.arange(600) % 2
    columns = {"region": crowd.group, "a": 1 + 4 * crowd.right[:, 0]}
    study = opened(local, crowd.texts, codes=crowd.codes, columns=columns)
    crowd.supply_to(study)
    assert "check more of them" in refused(422, study.get, "/tables", banner="why")
    checked = [int(each["respondent_id"][1:]) for each in check(study, crowd.truth, 200)]
    book = study.get("/tables", banner="why")
    assert (book["columns"][1]["label"], book["columns"][1]["n"]) == ("Theme 1", crowd.right[checked, 0].sum())
    assert book["tables"][1]["rows"][0]["cells"][1]["estimate"] == 1
    assert any("hold only the answers that people checked" in note for note in book["notes"])
    assert study.estimates(question="a", where="why:Theme 1")[0]["estimate"] == 5
    study.put("/coding/why", nets={"Either": [1, 2]})
    assert study.estimates(question="a", where="why:either")[0]["n"] == crowd.right[checked, :2].any(axis=1).sum()
    assert "no code or net 'Nothing'" in refused(422, study.estimates, where="why:Nothing")
    assert "several values" in refused(422, study.get, "/regression", question="a", on="why")


def test_the_delivered_data_give_the_figures_of_the_checks_alone(service, crowd):
    study = crowd.loaded(service, population=POPULATION)
    check(study, crowd.truth, 120)
    rows = exported(study, "answers-wide", weights="raked")
    weight = [float(row["weight.why"]) * float(row["check_weight.why"]) for row in rows]
    from_data = [np.average([float(row[f"code.why.{n}"]) for row in rows], weights=weight) for n in range(1, 7)]
    assert from_data == pytest.approx(shares(study, estimator="human", weights="raked"))
    assert from_data == pytest.approx(shares(study, "human_mean", weights="raked"))
    assert "counting them does not give the tables" in report(study, "reproduce")
    assert study.client.send("GET", f"{study.path}/exports/answers-wide.sav").content.startswith(b"$FL")
    drawn = [row for row in exported(study, "codes") if row["check"] == "drawn"]
    assert len(drawn) == 120
    assert all(float(row["probability"]) * float(row["check_weight"]) == pytest.approx(1) for row in drawn)
    assert len(exported(study, "borrowed", question="why")) == 6 * 600
    twin = service.create(scale("a"), WHY, attributes=["region"], per_respondent=2, budget=10**6)
    send(twin, study.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
    assert exported(twin, "texts") == exported(study, "texts")


def test_the_methods_statement_says_how_many_were_checked_and_how_far_that_moved_the_figures(local, crowd):
    study = crowd.loaded(local)
    check(study, crowd.truth, 120)
    moved = 100 * np.abs(shares(study) - crowd.model.mean(axis=0))
    statement = report(local.with_key(study, "analyst"), "methods")
    assert "People checked 120. Of those, 120 were drawn at random" in statement
    assert f"by {np.median(moved):.1f} points, and none by more than {moved.max():.1f}" in statement
    assert "No language model was used." not in statement
    assert "(Coded as Theme 6)" in statement


def test_a_codeframe_carries_over_and_a_trend_compares_the_codes_that_still_mean_the_same(local, crowd):
    first = crowd.loaded(local)
    check(first, crowd.truth, 600)
    second = local.client.study(first.post("/next-wave", id=f"{first.id}-2")["id"])
    codes = [*crowd.codes, {"value": 7, "label": "New"}]
    codes[2] = {"value": 3, "label": "Something else"}
    assert second.get("/coding/why")["codes"] == first.get("/coding/why")["codes"]
    second.put("/coding/why", codes=codes)
    second.post("/launch")
    crowd.right[::2, 0] = True
    write_in(second, crowd.texts, 600)
    crowd.supply_to(second, 600)
    points = [series["points"][1] for series in second.get("/trend", question="why")["series"]]
    assert {(point["reason"], point["change"], point["ci_low"]) for point in points} == {("model_alone", None, None)}
    assert sheet_of(second, "Trend")["Theme 1"][1].number_format.endswith('"†"')
    check(second, crowd.truth * 2, 200)
    points = [series["points"][1] for series in second.get("/trend", question="why")["series"]]
    assert points[0]["change"]["significant"]
    assert [point["changed"] for point in points] == [None] * 7
    assert second.get("/trend", question="why")["series"][2]["points"][0]["reason"] == "not_asked"
    assert [bool(point["change"]) for point in points] == [True, True, False, True, True, True, False]

    def earlier_figures():
        return {line["label"]: line["points"][0] for line in second.get("/trend", question="why")["series"]}

    before = earlier_figures()
    second.put("/coding/why", codes=[codes[0] | {"value": 2}, codes[1] | {"value": 1}, *codes[2:]])
    assert earlier_figures() == before
    second.put("/coding/why", codes=[codes[0] | {"description": "Narrower"}])
    assert second.get("/trend", question="why")["series"][0]["points"][1]["changed"] == "scale"


def test_peoples_codes_for_most_answers_give_no_corrected_figure_until_the_queue_has_sampled_the_rest(local, crowd):
    study = opened(local, crowd.texts, None, crowd.codes)
    look_up(study, crowd.truth, np.flatnonzero(~crowd.right[:, 3]))
    for count in (1, 29):
        assert set(shares(study, "reason")) == {"not_coded"}
        assert "stand for no other answer" in study.get("/estimates")["notes"][0]
        check(study, crowd.truth, count)
    row = study.estimates(question="why")[3]
    assert row["ci_low"] < crowd.right[:, 3].mean() < row["ci_high"]


def test_the_text_beside_other_is_coded_among_those_who_wrote_one(service):
    question = tick_all("how")
    question["options"][1]["specify"] = "how_else"
    study = service.create(question)
    send(study, "id,how,how_else\np0,1,\np1,2,by bike\np2,2,on foot\np3,1|2,a bike\n", answer_format="value")
    study.put("/coding/how_else", codes=[{"value": 1, "label": "Bike"}])
    check(study, [None, [1], [], [1]], 10)
    table = table_of(study, "how_else")
    assert table["base"] == "All respondents who answered in their own words beside “Plane”"
    assert (table["bases"][0]["n"], table["rows"][0]["cells"][0]["estimate"]) == (3, pytest.approx(2 / 3))


def test_a_question_with_no_answers_or_no_codes_breaks_no_view(local):
    study = opened(local, [], codes=CODES)
    assert set(shares(study, "reason")) == {"no_answers"}
    assert study.post("/checks/next")["answers"] == []
    http, _ = signed_in(local, ADMIN_KEY)
    for texts in ([], ["Price"]):
        if texts:
            write_in(study, texts)
            assert set(shares(study, "reason")) == {"not_coded"}
        for name in ("tables.xlsx", "methods.md", "reproduce.md", "codes.csv", "answers-wide.sav", "borrowed.csv"):
            assert study.client.send("GET", f"{study.path}/exports/{name}").content
        for page in ("", "/coding", "/check", "/questions", "/question?id=why", "/tables", "/coded-answers?id=why"):
            assert http.get(f"/dashboard/studies/{study.id}{page}").status_code == 200
    supply(study, [[1]])
    assert shares(study) == [1, 0, 0]
    assert set(shares(local.with_key(study, "analyst"), "reason")) == {"too_few"}
