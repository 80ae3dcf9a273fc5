"""Against R's survey package, version 4.5, on its `apistrat`: 200 schools, from California's Department of Education.

R's figures are of `svymean`, `svyby`, `svyquantile` and `svyttest`, on
    given <- svydesign(id = ~1, weights = ~pw, data = apistrat)
    raked <- calibrate(given, ~stype + sch.wide, c(6194, 755, 1018, 5122), calfun = "raking")
"""

from pathlib import Path

import pytest

from fieldwise.stats import intervals
from tests.support.studies import numeric, refused, send

MARGINS = "Variable;Value;Count\nSTYPE;E;4421\n;H;755\n;M;1018\nsch.wide;No;1072\n;Yes;5122"
# Each with its standard error.
MEANS = {
    "given": [(662.2873632, 9.58543), (595.2821371, 26.56317), (0.6389361, 0.03600), (633.734912, 15.63092)],
    "raked": [(662.2116504, 9.36406), (595.4343676, 18.80489), (0.6381989, 0.02932), (633.610557, 15.34704)],
}
QUARTILES = {
    "given": [(565, 15.72), (668, 13.69), (756, 13.18), (334, 16.23), (446, 26.62), (660, 39.81)],
    "raked": [(565, 15.72), (668, 13.18), (756, 13.18), (334, 15.47), (446, 24.85), (660, 36.51)],
}


@pytest.fixture
def schools(local):
    awards = {"id": "awards", "options": [{"value": 0, "label": "No"}, {"value": 1, "label": "Yes"}]}
    study = local.create(
        numeric("api00", 200, 1000), numeric("enroll", 0, 5000), awards, attributes=["stype", "sch.wide"]
    )
    table = (Path(__file__).parent / "data/apistrat.csv").read_text()
    send(study, table.replace(",pw\n", ",respondent_weight\n"), id_column="snum")
    send(study, MARGINS, "/population")
    return study


@pytest.mark.parametrize("weights", ["given", "raked"])
def test_means_shares_quartiles_and_letters_agree_with_r(schools, weights):
    api, enroll, awards = (
        table["rows"] for table in schools.get("/tables", weights=weights, banner="awards")["tables"]
    )
    means = [api[0]["cells"][0], enroll[0]["cells"][0], awards[1]["cells"][0], api[0]["cells"][1]]
    quartiles = [row["cells"][0] for row in api[1:] + enroll[1:]]
    for cells, expected in ((means, MEANS), (quartiles, QUARTILES)):
        assert [cell["estimate"] for cell in cells] == pytest.approx([each for each, _ in expected[weights]])
        # Ours are never smaller, and believe only slowly that weights have cut the variance.
        ratios = [cell["std_error"] / error for cell, (_, error) in zip(cells, expected[weights], strict=True)]
        assert 0.999 < min(ratios) <= max(ratios) < (1.03 if weights == "given" else 1.1)
    assert api[0]["cells"][2]["above"] == ["B"]  # R's t is 2.3
    assert (
        schools.get("/tables", weights=weights, banner="awards", confidence=0.99)["tables"][0]["rows"][0]["cells"][2][
            "above"
        ]
        == []
    )


@pytest.mark.parametrize("weights", ["given", "raked"])
def test_the_excess_over_r_is_the_caution_about_weights_that_cut_the_variance(schools, weights, monkeypatch):
    monkeypatch.setattr(intervals, "ANSWERS_OF_CAUTION", 0)
    base = schools.get("/weighting", weights=weights)["effective_base"]
    tables = schools.get("/tables", weights=weights, question=["api00", "enroll"])["tables"]
    # Raking fits three levels, whose degrees of freedom R does not count.
    for_raking = (1 + 3 / (base - 4)) ** 0.5 if weights == "raked" else 1
    ours = [table["rows"][0]["cells"][0]["std_error"] / for_raking for table in tables]
    assert ours == pytest.approx([error for _, error in MEANS[weights][:2]], rel=0.002)


def test_the_report_has_targets_against_what_was_achieved(schools):
    report = schools.get("/weighting", weights="raked")
    high = report["margins"][1]
    assert (high["value"], high["n"], high["unweighted"]) == ("H", 50, 0.25)
    assert (high["target"], high["achieved"]) == pytest.approx((755 / 6194,) * 2)
    assert report["design_effect"] == pytest.approx(200 / report["effective_base"])
    trimmed = schools.get("/weighting", weights="raked", trim=1.2)
    assert (trimmed["largest_weight"], len(trimmed["steps"])) == (pytest.approx(1.2), 3)
    assert trimmed["margins"][0]["achieved"] < trimmed["margins"][0]["target"] - 0.01


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("size,E,1", "no attribute"),
        ("", "no margins"),
        ("stype,E,1\nstype,E,2", "one row"),
        ("stype,E,0", "above 0"),
        ("stype,E,45%\nstype,H,0.55", "add up to 45"),
    ],
)
def test_a_doubtful_margin_is_refused_by_its_row(schools, rows, cause):
    assert cause in refused(422, send, schools, f"variable,value,share\n{rows}", "/population")
