import io
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.differences import differences
from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import DifferenceRequest, EstimatesRequest
from fieldwise.analysis.tables import book
from fieldwise.auth.callers import SERVICE
from fieldwise.estimation.columns import pairs_within
from fieldwise.stats.letters import directions
from tests.support import borrowing, letters
from tests.support.brands import SAID, brands, walk
from tests.support.studies import command, loaded, refused, scale

ROWS = {"option": {"shares": True}, "top": {"top": 2}, "mean": {}}


def frame_of(name, people=500):
    case, rng, (questions, crowd) = borrowing.CASES[name], np.random.default_rng(0), borrowing.partisans(6, 5)
    case = replace(case, settings=case.settings | {"per_respondent": 3})
    return borrowing.fielded(case, questions, case.arrange(crowd, rng), people, rng)


@pytest.mark.parametrize(
    "name",
    ["a good LLM", "drift, and an importance raised", "one side skips", "the same, one party ineligible for half"],
)
@pytest.mark.parametrize("settings", [{"margin": letters.MARGINS}, {"margin": letters.MARGINS, "borrow": False}, {}])
def test_cells_and_letters_are_those_of_estimates_and_differences(name, settings):
    frame = frame_of(name)
    made = book(frame, TablesRequest(banner=["region", "party"], small_base=2, **settings), SERVICE)
    places = {column.value: place for place, column in enumerate(made.columns)}
    for kind, figure in ROWS.items():
        cells = [row.cells for table in made.tables for row in table.rows if row.kind == kind]
        for by in (None, "region"):
            rows = estimates(frame, EstimatesRequest(by=by, **figure, **settings), SERVICE).estimates
            for group in {row.group for row in rows}:
                fields = "n", "estimate", "std_error", "ci_low", "ci_high"
                ours, theirs = [each[places[group]] for each in cells], [row for row in rows if row.group == group]
                for field in fields:
                    expected = [getattr(each, field) for each in theirs]
                    assert [getattr(each, field) for each in ours] == pytest.approx(expected, abs=1e-6)
    for table in made.tables:
        shares, (top,) = (
            [row.cells[0].estimate for row in table.rows if row.kind == kind] for kind in ("option", "top")
        )
        assert (sum(shares), sum(shares[3:])) == pytest.approx((1, top))
    pair = DifferenceRequest(where=["party:Democrat"], versus=["party:Independent"], shares=True, **settings)
    expected = [row.ci_low > 0 for row in differences(frame, pair, SERVICE).differences]
    cells = [row.cells[places["Democrat"]] for table in made.tables for row in table.rows if row.kind == "option"]
    assert [made.columns[places["Independent"]].letter in each.above for each in cells] == expected
    assert any(expected)


def test_about_one_test_in_twenty_finds_what_is_not_there():
    rates = [*letters.between_columns(1200, 8).values(), *letters.between_waves(400, 8, 0.8).values()]
    assert 0.025 < np.mean(rates) < 0.075


def test_corrections_ask_for_more():
    first, second = pairs_within([range(6)])

    def found(values, correction):
        """The last column is not tested, and must not count."""
        ends = np.array([*values, 50])[None, :, None] + np.array([0, -1.96, 1.96])[:, None, None]
        tested = (second < 5)[:, None]
        return -directions(ends[:, first], ends[:, second], np.zeros((15, 1)), tested, 0.95, correction).sum()

    assert [found([0, 2.9, 3.0, 3.3, 6], each) for each in ("none", "fdr", "bonferroni")] == [6, 1, 1]
    assert found([0, 3.4, 3.5, 3.8, 7.2], "fdr") == 7


@pytest.fixture
def tracker(service):
    study = brands(service, title="=Coffee", groups={"band": {"young": "{age} < 40", "old": "{age} >= 40"}})
    for n in range(16):
        said = {"age": 20 + 4 * n, "heard": [1, 2] if n % 2 else [1], "heard_4_text": "", "taste": [1, 3, 4, 5][n % 4]}
        walk(study, n, (SAID | said).get)
    return study


def test_bases_dont_knows_nesting_lists_and_grids(tracker):
    tracker.adjust(banners={"main": {"banner": ["band>frame"], "where": ["age:..76"]}})
    found = tracker.get("/tables", saved="main", banner="heard")
    assert [(each["letter"], each["label"]) for each in found["columns"]][:2] == [("A", "Total"), ("B", "young, gain")]
    assert [(each["label"], each["n"]) for each in found["columns"][5:]] == [("Bean Street", 15), ("Daily Grind", 7)]

    def taste(**params):
        (table,) = tracker.get("/tables", question="taste", **params)["tables"]
        return table, {row["label"]: row["cells"][0]["estimate"] for row in table["rows"]}

    table, out = taste()
    assert (
        table["base"]
        == "Respondents for whom “Which do you like best?” is answered, who answered, leaving out “Don't know”"
    )
    assert table["bases"] == [{"n": 12, "effective": 12, "small": True}]
    expected = {"Poor": 1 / 3, "Don't know": 1 / 4, "Top 2: Good or Excellent": 2 / 3, "Mean": 8 / 3}
    assert {name: out[name] for name in expected} == pytest.approx(expected)
    table, within = taste(dont_know="in")
    assert [within[name] for name in expected] == pytest.approx([1 / 4, 1 / 4, 1 / 2, 8 / 3])
    assert table["bases"][0]["n"] == 16
    assert [row["label"] for row in found["summaries"][0]["rows"]][2:] == ["Taste: Mean", "Price: Mean"]
    assert not any(cell["above"] for table in found["tables"] for row in table["rows"] for cell in row["cells"])
    assert "no banner" in refused(422, tracker.get, "/tables", saved="other")


def test_overlapping_columns_are_tested_as_such(local):
    """Those who ticked both are in both columns, so a small gap between the two is a sure one."""
    study = local.create(scale("q", module="m"), scale("has", 2, kind="multi", module="m"), unit="module")
    rows = [f"r{n},{1 + n % 5},1|2" for n in range(100)] + [f"s{n},5,1" for n in range(12)]
    study.client.send("POST", f"{study.path}/responses/import", files={"file": "\n".join(["id,q,has", *rows]).encode()})
    one, other = study.get("/tables", banner="has")["tables"][0]["rows"][-1]["cells"][1:]
    assert (one["above"], one["estimate"] - other["estimate"] < 1.96 * one["std_error"]) == (["C"], True)
    assert [row["n"] for row in study.estimates(by="has", question="q")] == [112, 100]


def test_the_workbook_has_numbers_and_keeps_text_as_text(tracker):
    content = tracker.client.send("GET", f"{tracker.path}/exports/tables.xlsx", params={"banner": "band"}).content
    file = openpyxl.load_workbook(io.BytesIO(content))
    assert (file.sheetnames, file["Tables"].freeze_panes) == (["Contents", "Tables", "Notes"], "B4")
    assert (file["Contents"]["A1"].value, file["Contents"]["A1"].data_type) == ("=Coffee", "s")
    link = next(row[0] for row in file["Contents"].rows if row[0].value == "taste").hyperlink.location
    row = file["Tables"][link.partition("!")[2]].row
    poor = file["Tables"][row + 4]
    assert (poor[0].value, poor[1].value, poor[1].number_format) == ("Poor", pytest.approx(1 / 3), "0%")
    assert "no correction" in " ".join(row[0].value for row in file["Notes"].rows)


def test_an_analyst_gets_tables_but_no_small_cell_or_open_text(local):
    answers = np.array([[1.0 + n % 5] for n in range(12)])
    study = loaded(local, [scale("a")], answers, attributes={"job": ["cook"] * 11 + ["astronaut"]})
    analyst = local.with_key(study, "analyst")
    for route in ("/tables", "/exports/methods.md"):
        assert "astronaut" not in analyst.client.send("GET", study.path + route, params={"banner": "job"}).text
    cells = [row["cells"][0] for row in analyst.get("/tables", where="job:astronaut")["tables"][0]["rows"]]
    assert {(cell["estimate"], cell["reason"]) for cell in cells} == {(None, "too_few")}
    refused(403, analyst.get, "/texts")
    refused(403, analyst.get, "/exports/texts.csv")
    assert "cook (C)" in command(local, f"tables {study.id} --banner job")


def test_open_texts_are_listed_by_question(tracker):
    tracker.exclude(["0"], "rude")
    (found,) = tracker.get("/texts", question="why")["questions"]
    assert [each["text"] for each in found["answers"]] == [SAID["why"]] * 15
