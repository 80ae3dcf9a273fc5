"""Modelled figures through the API: they hang together, are marked, and leave everything else as it was."""

import io
import json
from contextlib import ExitStack

import numpy as np
import openpyxl
import pandas
import pytest
from bs4 import BeautifulSoup
from pytest import approx

from tests.conftest import Service
from tests.support.servers import ADMIN_KEY
from tests.support.studies import ask, command, exported, loaded, numeric, refused, scale, send, signed_in, tick_all

PEOPLE = 400
BRANDS = ("Alba", "Brio", "Cora", "Dune", "Nobody's")
UNSURE = {"value": 9, "label": "Don't know", "missing": True}
BANNER = ["region", "age"]


def listed(name, kind, **more):
    return tick_all(name, *BRANDS[:3], **more) | {"kind": kind}


QUESTIONS = [
    *(scale(f"view{n}", ordered=True) for n in range(4)),
    scale("trust", ordered=True, nets={"Ends": [1, 5]}) | {"options": [*scale("")["options"], UNSURE]},
    tick_all("main", *BRANDS, nets={"Big two": [1, 2]}) | {"kind": "single", "nominal": True},
    tick_all("aware", *BRANDS[:4], nets={"Either": [1, 2]}),
    numeric("spend"),
    listed("order", "rank"),
    listed("budget", "allocate"),
]


def people(seed=0):
    """The Isles have three people, and the Hills lean far from the rest."""
    rng = np.random.default_rng(seed)
    for person in range(PEOPLE):
        region = "Isles" if person < 3 else str(rng.choice(["Coast", "Hills", "Town", "Vale"], p=[0.1, 0.1, 0.5, 0.3]))
        lean = rng.normal() + 1.5 * (region == "Hills")
        *views, trust = np.clip(np.round(3 + lean + rng.normal(0, 0.8, 5)), 1, 5).astype(int).tolist()
        answers = {f"view{n}": view for n, view in enumerate(views)}
        answers["trust"] = 9 if rng.random() < 0.15 else trust
        answers["main"] = int(rng.choice([1, 2, 3, 4], p=[0.5, 0.3, 0.18, 0.02]))
        answers["aware"] = (1 + np.flatnonzero(lean + rng.normal(size=4) > [-1, 0, 0.5, 2.5])).tolist()
        answers["spend"] = float(np.clip(np.exp(2 + 0.5 * lean + rng.normal(0, 0.5)), 0, 100))
        answers["order"] = (1 + np.argsort(rng.normal(size=3) + np.array([lean, 0, 0]))).tolist()
        first = int(np.clip(50 + 20 * lean, 0, 100))
        answers["budget"] = {"1": first, "2": 100 - first}
        yield f"p{person}", answers, {"region": region, "age": str(rng.choice(["old", "young"]))}


def interview(study, person, answers, attributes):
    while ask(study, person, answers.get, attributes)["status"] == "assigned":
        pass


@pytest.fixture(scope="module")
def own_service(tmp_path_factory):
    """The shared one deletes its studies after each test."""
    folder = tmp_path_factory.mktemp("modelled")
    with ExitStack() as stack:
        yield Service(stack, folder, database_url=f"sqlite:///{folder}/fieldwise.db")


@pytest.fixture(scope="module")
def study(own_service):
    experiments = [{"id": "frame", "arms": [{"id": "gain"}, {"id": "loss"}]}]
    groups = {"told": {"Gain": "{frame} = 'gain'", "Loss": "{frame} = 'loss'"}}
    fields = {"attributes": BANNER, "per_respondent": len(QUESTIONS), "budget": 10**6}
    study = own_service.create(*QUESTIONS, experiments=experiments, groups=groups, **fields)
    rows = [
        {"id": person, "frame": ("gain", "loss")[place % 2]}
        | attributes
        | {name: json.dumps(answer) for name, answer in answers.items()}
        for place, (person, answers, attributes) in enumerate(people())
    ]
    send(study, pandas.DataFrame(rows).to_csv(index=False).encode(), answer_format="value")
    return study


def book_of(study, **params):
    return study.get("/tables", **{"banner": BANNER, "modelled": True} | params)


def figures(book, question, name="estimate", kinds=("option",)):
    """An array of rows by columns."""
    (table,) = (table for table in book["tables"] if table["question_id"] == question)
    return np.array([[cell[name] for cell in row["cells"]] for row in table["rows"] if row["kind"] in kinds], float)


def cells(book):
    return {
        (table["question_id"], row["label"], column["variable"], column["label"]): cell
        for table in book["tables"]
        for row in table["rows"]
        for column, cell in zip(book["columns"], row["cells"], strict=True)
    }


@pytest.mark.parametrize(
    "view", [{}, {"banner": "region>age"}, {"banner": "aware"}, {"margin": ["age:old=3", "age:young=1"]}]
)
def test_shares_add_up_and_boxes_nets_and_means_follow_from_them(study, view):
    book = book_of(study, **view)
    for question in ("view0", "trust", "main"):
        shares = figures(book, question)
        assert shares.min() >= 0
        assert shares.sum(axis=0) == approx(1)
    trust = figures(book, "trust")
    assert figures(book, "trust", kinds=["mean"])[0] == approx(np.arange(1, 6) @ trust)
    assert figures(book, "trust", kinds=["top"])[0] == approx(trust[3:].sum(axis=0))
    assert figures(book, "trust", kinds=["net"])[0] == approx(trust[0] + trust[4])
    assert figures(book, "main", kinds=["net"])[0] == approx(figures(book, "main")[:2].sum(axis=0))
    assert not figures(book, "main")[4].any()
    ticks, (net,) = figures(book, "aware")[:2], figures(book, "aware", kinds=["net"])
    assert (ticks.max(axis=0) - 1e-12 <= net).all()
    assert (net <= ticks.sum(axis=0) + 1e-12).all()
    assert figures(book, "order", kinds=["mean"]).sum(axis=0) == approx(6)
    assert figures(book, "budget", kinds=["mean"]).sum(axis=0) == approx(100)
    assert all(cell["ci_low"] <= cell["estimate"] <= cell["ci_high"] for cell in cells(book).values())


def test_dont_know_in_the_base_rescales_the_same_figures(study):
    out, within = book_of(study), book_of(study, dont_know="in")
    unsure = figures(out, "trust", kinds=["dont_know"])
    assert figures(within, "trust", kinds=["dont_know"]) == approx(unsure)
    assert figures(within, "trust") == approx(figures(out, "trust") * (1 - unsure))
    assert figures(within, "trust", kinds=["mean"]) == approx(figures(out, "trust", kinds=["mean"]))


def test_shares_add_up_with_dont_know_where_only_some_could_be_modelled(local):
    """All of one column do not know `trust`, and nobody at all is unsure of `known`."""
    rng = np.random.default_rng(0)
    questions = [scale(name) | {"options": [*scale("")["options"], UNSURE]} for name in ("trust", "known")]
    trust = np.append([9] * 3, rng.choice([1, 2, 3, 4, 5, 9], 197))
    bands = ["unsure"] * 3 + rng.choice(list("ABC"), 197).tolist()
    study = loaded(local, questions, np.column_stack([trust, rng.integers(1, 6, 200)]), attributes={"band": bands})
    book = book_of(study, banner="band", dont_know="in")
    for question in ("trust", "known"):
        assert figures(book, question, kinds=["option", "dont_know"]).sum(axis=0) == approx(1)
        assert figures(book, question, "modelled")[:, 1:4].all()


def test_a_variable_s_columns_average_to_the_total(study):
    book = book_of(study, banner="region")
    sizes = [column["n"] for column in book["columns"][1:]]
    for question in ("view0", "main", "aware"):
        shares = figures(book, question)
        assert np.average(shares[:, 1:], axis=1, weights=sizes) == approx(shares[:, 0], abs=0.006)


def test_ordinary_figures_and_letters_are_unchanged_and_at_hand(study):
    ordinary, book = study.get("/tables", banner=BANNER), book_of(study)
    assert not ordinary["modelled"]
    assert "not counts" in "".join(book["notes"])
    modelled = cells(book)
    assert any(cell["above"] for cell in modelled.values())
    for (question, row, variable, column), plain in cells(ordinary).items():
        cell = modelled[question, row, variable, column]
        assert "direct" not in plain
        at_hand = [cell[name] for name in ("n", "above", "direct", "direct_ci_low", "direct_ci_high")]
        assert at_hand == [plain[name] for name in ("n", "above", "estimate", "ci_low", "ci_high")]
        is_quartile = row in ("Lower quartile", "Median", "Upper quartile")
        assert cell["modelled"] == bool(variable and not is_quartile and plain["estimate"] is not None)
        assert cell["modelled"] or cell["estimate"] == plain["estimate"]
        is_outside = cell["modelled"] and not plain["ci_low"] - 1e-9 <= cell["estimate"] <= plain["ci_high"] + 1e-9
        assert cell["disagrees"] >= is_outside
        assert not cell["disagrees"] or cell["ci_low"] - 1e-9 <= cell["direct"] <= cell["ci_high"] + 1e-9
        assert (cell["estimate"] or 0) > 0 or not cell["direct"]


def test_a_small_column_is_worth_more_than_its_base_and_a_real_lean_is_kept(study):
    book = book_of(study, banner="region")
    labels = [column["label"] for column in book["columns"]]
    coast = book["tables"][0]["bases"][labels.index("Coast")]
    assert 1.5 * coast["n"] < coast["modelled"] < PEOPLE
    assert book["tables"][0]["bases"][0]["modelled"] is None
    (mean,), (direct,) = (figures(book, "view0", name, ["mean"]) for name in ("estimate", "direct"))
    hills = labels.index("Hills")
    assert mean[hills] - mean[0] == approx(direct[hills] - direct[0], rel=0.25)


def test_a_figure_is_the_same_whatever_else_is_asked_for_and_with_any_key(study, own_service):
    whole = cells(book_of(study))
    analyst = own_service.with_key(study, "analyst")
    for part in (book_of(study, banner="region", question="spend", box=1), book_of(analyst, banner=BANNER[::-1])):
        for key, cell in cells(part).items():
            assert cell["estimate"] == approx(whole[key]["estimate"], abs=1e-9) or cell["reason"] == "too_few"
    for row in study.estimates(by="region", modelled=True, shares=True, question=["trust", "aware"]):
        cell = whole[row["question_id"], row["label"], "region", row["group"]]
        for name in ("estimate", "ci_low", "ci_high", "direct", "modelled", "modelled_base", "disagrees"):
            assert row[name] == approx(cell[name], abs=1e-9)


def test_an_analyst_sees_nothing_of_under_five_people(study, own_service):
    analyst = own_service.with_key(study, "analyst")
    assert "Isles" not in str(book_of(analyst))
    rare = [row for row in analyst.estimates(by="region", modelled=True) if row["group"] is None]
    thin = [cell for cell in cells(book_of(analyst, banner="main>age", where="region:Town")).values() if cell["n"] < 5]
    thin += [cell for cell in cells(book_of(analyst, banner="view0>region")).values() if cell["n"] < 5]
    assert rare
    assert thin
    for cell in rare + thin:
        assert not cell["modelled"]
        assert {cell[name] for name in ("estimate", "ci_low", "direct", "direct_ci_low", "modelled_base")} == {None}


@pytest.mark.parametrize("variable", ["frame", "told", "age>frame"])
def test_an_experiment_s_arms_are_never_modelled(study, variable):
    book = book_of(study, banner=[variable, "region"])
    assert {key[2] for key, cell in cells(book).items() if cell["modelled"]} == {"region"}
    assert any("arms are never modelled" in note for note in book["notes"])
    assert "arms are never" in refused(422, study.get, "/modelled-check", banner=variable)
    if ">" not in variable:
        assert all(row["estimate"] == row["direct"] for row in study.estimates(by=variable, modelled=True))


def test_a_question_is_not_modelled_in_its_own_columns(study):
    book = book_of(study, banner="main")
    assert figures(book, "main")[:4, 1:] == approx(np.eye(4))
    assert not figures(book, "main", "modelled").any()
    assert figures(book, "view0", "modelled")[:, 1:].all()


def test_what_cannot_be_modelled_is_refused_or_said(study):
    assert "add by" in refused(422, study.estimates, modelled=True)
    assert "anytime" in refused(422, study.estimates, modelled=True, by="age", anytime=True)
    assert "modelled" in refused(422, exported, study, "borrowed", modelled=True, by="age")
    assert "modelled" in refused(422, study.get, "/trend", modelled=True)
    assert "name some columns" in refused(422, study.get, "/modelled-check")
    topline = book_of(study, banner=[])
    assert not topline["modelled"]
    assert any(note.startswith("Nothing is modelled") for note in topline["notes"])


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_a_study_with_next_to_no_answers_has_a_book(local, count):
    study = local.create(*QUESTIONS, attributes=BANNER, per_respondent=4, budget=10**6)
    for person, answers, attributes in list(people())[:count]:
        interview(study, person, answers, attributes)
    for cell in cells(book_of(study)).values():
        assert (cell["estimate"] is None) == (cell["direct"] is None)
    assert all(row["estimate"] is not None or row["reason"] for row in study.estimates(by="age", modelled=True))
    refused(422, study.get, "/modelled-check", banner="region")


def test_a_cell_that_disagrees_with_its_ordinary_figure_is_flagged(local):
    """Forty columns are alike on twenty questions, but for one cell, which is unlike enough to doubt."""
    names = [f"q{n}" for n in range(20)]
    study = local.create(*(scale(name, 2) for name in names), attributes=["town"], budget=10**6)
    rows = [["id", "town", *names]]
    for person in range(800):
        town, place = divmod(person, 20)
        answers = [1 + (np.random.default_rng([town, n]).permutation(20)[place] < 10) for n in range(20)]
        rows.append([person, f"t{town}", 1 + (place < 16) if town == 0 else answers[0], *answers[1:]])
    send(study, "\n".join(",".join(map(str, row)) for row in rows).encode(), answer_format="value")
    flagged = {key for key, cell in cells(book_of(study, banner="town")).items() if cell["disagrees"]}
    assert flagged == {("q0", row, "town", "t0") for row in ("Level 1", "Level 2", "Mean")}


def noisy(local, weights=None, **columns):
    """Twenty questions that say nothing, by six bands. The first ten people are the band `teen`."""
    rng = np.random.default_rng(0)
    questions = [scale(f"q{n}", 2) for n in range(20)]
    questions += [numeric(name, 0, 10**7) if answers.max() > 2 else scale(name, 2) for name, answers in columns.items()]
    answers = np.column_stack([rng.integers(1, 3, (1000, 20)), *columns.values()])
    bands = ["teen"] * 10 + rng.choice(list("ABCDE"), 990).tolist()
    return loaded(local, questions, answers, attributes={"band": bands}, weights=weights, budget=10**6)


def test_a_number_that_the_model_would_move_absurdly_far_keeps_its_ordinary_figure(local):
    rng = np.random.default_rng(1)
    savings = np.append(rng.integers(400, size=10), np.exp(rng.normal(9, 0.8, 990)).round())
    spend = np.append(rng.integers(20, 90, 998), [250_000, 240_000])
    debt = np.append(np.zeros(10), savings[10:])
    coded = np.append(rng.integers(20, 90, 992), [9999] * 8)
    study = noisy(local, savings=savings, spend=spend, debt=debt, coded=coded)
    book = book_of(study, banner="band")
    found = cells(book)
    assert not found["coded", "Mean", "band", "teen"]["modelled"]
    assert found["debt", "Mean", "band", "teen"]["estimate"] == 0
    assert found["savings", "Mean", "band", "teen"]["estimate"] == approx(savings[:10].mean())
    assert found["savings", "Mean", "band", "A"]["modelled"]
    assert not figures(book, "spend", "modelled", ["mean"]).any()
    assert any(note.startswith("Some columns keep their ordinary figures for savings, spend") for note in book["notes"])
    methods = study.client.send("GET", f"{study.path}/exports/methods.md", params={"banner": "band", "modelled": True})
    assert "keep their ordinary figures for savings, spend" in methods.text
    refused(422, study.get, "/modelled-check", banner="band", question="spend")


def test_a_column_that_all_gave_one_answer_is_flagged_and_its_interval_holds_that(local):
    rng = np.random.default_rng(1)
    mortgage, yacht = (np.append(np.zeros(10), rng.random(990) < share) + 1 for share in (0.33, 0.01))
    found = cells(book_of(noisy(local, mortgage=mortgage, yacht=yacht), banner="band"))
    teen = found["mortgage", "Level 2", "band", "teen"]
    assert (1 - teen["estimate"]) ** 10 < 0.05
    assert (teen["disagrees"], teen["ci_low"], teen["modelled_base"]) == (True, 0, 10)
    assert teen["std_error"] >= teen["direct_std_error"]
    assert not any(cell["disagrees"] for key, cell in found.items() if key[0] == "yacht")


def test_no_column_is_pulled_towards_a_total_that_one_weight_has_spoilt(local):
    book = book_of(noisy(local, weights=[1] * 999 + [3000]), banner="band", weights="given")
    total, *bases = book["tables"][0]["bases"]
    assert [base["modelled"] is None for base in bases] == [base["effective"] > total["effective"] for base in bases]
    assert max(base["modelled"] or 0 for base in bases) <= 1.5 * total["effective"]


def test_the_data_page_s_downloads_work_while_figures_are_modelled(study, own_service):
    http, _ = signed_in(own_service, ADMIN_KEY)
    page = http.get(f"/dashboard/studies/{study.id}/data", params={"banner": "age", "modelled": "true"})
    links = [link["href"] for link in BeautifulSoup(page.text, "html.parser").select("a[href*='/exports/']")]
    assert any("tables.xlsx" in link and "modelled" in link for link in links)
    assert {http.get(link).status_code for link in links if "estimates" in link or "borrowed" in link} == {200}


def test_an_erased_person_leaves_no_trace(service):
    questions = [scale(f"view{n}", ordered=True) for n in range(4)]
    studies = [service.create(*questions, attributes=BANNER, per_respondent=4) for _ in range(2)]
    for person, answers, attributes in list(people())[:30]:
        for study in studies[person == "p10" :]:
            interview(study, person, answers, attributes)
    assert figures(book_of(studies[1]), "view0") != approx(figures(book_of(studies[0]), "view0"))
    studies[1].client.send("DELETE", f"{studies[1].path}/respondents/p10")
    assert figures(book_of(studies[1]), "view0") == approx(figures(book_of(studies[0]), "view0"), abs=1e-6)


def test_the_workbook_marks_each_figure_and_has_the_ordinary_one_beneath(study):
    params = {"banner": "region", "question": "view0", "modelled": True}
    content = study.client.send("GET", f"{study.path}/exports/tables.xlsx", params=params).content
    workbook = openpyxl.load_workbook(io.BytesIO(content))
    rows = list(workbook["Tables"].rows)
    labels = [row[0].value for row in rows]
    (table,) = book_of(study, **params)["tables"]
    for row in table["rows"]:
        place = labels.index(row["label"])
        assert [cell.value for cell in rows[place][1:]] == approx([cell["estimate"] for cell in row["cells"]])
        assert ["≈" in cell.number_format for cell in rows[place][1:]] == [cell["modelled"] for cell in row["cells"]]
        assert ["!" in cell.number_format for cell in rows[place][1:]] == [cell["disagrees"] for cell in row["cells"]]
        assert labels[place + 1].startswith("Ordinary figures")
        assert [cell.value for cell in rows[place + 1][2:]] == approx([cell["direct"] for cell in row["cells"][1:]])
    worth = [cell.value for cell in rows[labels.index("Modelled base")][2:]]
    assert worth == approx([base["modelled"] for base in table["bases"][1:]])
    assert any("not counts" in (note or "") for (note,) in workbook["Notes"].values)


def test_commands_and_exports_mark_modelled_figures(study, own_service, tmp_path):
    shown = command(own_service, f"tables {study.id} --banner age --question view0 --modelled")
    assert shown.count("≈") >= 2 * 9
    assert "Modelled base" in shown
    assert "≈" in command(own_service, f"estimates {study.id} --by age --modelled")
    assert "came closer" in command(own_service, f"modelled-check {study.id} --banner 'region>age'")
    rows = exported(study, "estimates", by="age", modelled=True, question="spend")
    assert [(row["modelled"].lower(), row["estimate"] == row["direct"]) for row in rows] == [("true", False)] * 2
    command(own_service, f"deliver {study.id} --banner 'region>age' --modelled --out {tmp_path}")
    methods = (tmp_path / "methods.md").read_text()
    assert "hold on average over the cells, and less often for a cell that truly stands out" in methods
    assert study.get("/modelled-check", banner="region>age")["summary"] in methods
    assert "No weight gives the modelled figures" in (tmp_path / "reproduce.md").read_text()
    command(own_service, f"deliver {study.id} --banner age --out {tmp_path}")
    assert "modelled" not in (tmp_path / "methods.md").read_text().lower()


def test_the_check_is_the_same_for_every_key(study, own_service):
    analyst = own_service.with_key(study, "analyst")
    ours, theirs = (key.get("/modelled-check", banner="region>age") for key in (study, analyst))
    assert ours["verdict"] == "closer"
    assert (ours["error_ratio"], ours["cells"]) == (approx(theirs["error_ratio"]), theirs["cells"])
