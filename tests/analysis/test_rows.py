"""Which rows a table has, and what they hold: hidden options, the order of options, and shares that add up."""

import io
from contextlib import closing

import numpy as np
import openpyxl
import pytest

from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.tables import book
from fieldwise.auth.callers import SERVICE
from fieldwise.questionnaire.order import reads_as_scale
from fieldwise.readers.formats import read_questionnaire
from tests.support import borrowing
from tests.support.coverage import FEATURES, WORTH, task
from tests.support.servers import ADMIN_KEY
from tests.support.studies import command, exported, refused, scale, send, signed_in, tick_all


def choice(name, *labels, **more):
    return tick_all(name, *labels, **more) | {"kind": "single"}


def cells(study, question, **view):
    (table,) = study.get("/tables", question=question, **view)["tables"]
    return {row["label"]: row["cells"] for row in table["rows"]}


@pytest.fixture
def markets(local):
    """Cola is sold only in France. Only those who have heard of Fizz are asked whether they buy it."""
    heard, buys = (tick_all(name, "Fizz", "Cola", module="m") for name in ("heard", "buys"))
    best = choice("best", "Fizz", "Pop", "Cola", module="m")
    heard["options"][1]["ask_if"] = best["options"][2]["ask_if"] = "{country} = 'FR'"
    buys["options"][0]["ask_if"] = "{heard} contains 1"
    study = local.create(heard, buys, best, attributes=["country"], modules=[{"id": "m", "core": True}])
    french = [f'f{n},FR,"{[1, 2] if n % 2 else []}","{[1] * (n % 2)}",{3 if n % 2 else 1}' for n in range(80)]
    german = [f'g{n},DE,"{[1] * (n % 2)}","{[1] * (n % 2)}",1' for n in range(80)]
    send(study, "\n".join(["id,country,heard,buys,best", *french, *german]).encode(), answer_format="value")
    return study


@pytest.mark.parametrize(
    ("question", "label", "total"), [("heard", "Cola (of those shown it)", 0.5), ("best", "Cola", 0.25)]
)
def test_an_option_that_a_column_was_never_shown_has_no_figure_and_no_letter(markets, question, label, total):
    found = cells(markets, question, banner="country")[label]
    assert [(cell["estimate"], cell["reason"], cell["above"]) for cell in found] == [
        (total, None, []),
        (None, "not_shown", []),
        (0.5, None, []),
    ]
    assert markets.estimates(question=question, shares=True, by="country")[-1]["estimate"] == 0.5
    gap = markets.get("/differences", question=question, shares=True, where="country:FR", versus="country:DE")
    assert (gap["differences"][-1]["estimate"], gap["differences"][-1]["reason"]) == (None, "not_shown")


def test_an_option_that_is_carried_forward_keeps_the_whole_base_and_the_data_agree(markets):
    assert cells(markets, "buys")["Fizz"][0]["estimate"] == 0.5
    german = exported(markets, "answers-wide")[80]
    assert (german["heard_2"], german["buys_1"]) == ("", "0")
    assert "of the people who were shown them: heard (Cola)." in " ".join(markets.get("/estimates")["notes"])


def test_a_row_of_those_shown_it_has_its_own_base_everywhere(local):
    heard = tick_all("heard", "Fizz", "Cola")
    heard["options"][1]["ask_if"] = "{country} = 'FR'"
    study = local.create(heard, attributes=["country"])
    rows = [f'{n},{"FR" if n < 6 else "DE"},"{[2] if n < 6 else [1] * (n % 2)}"' for n in range(120)]
    send(study, "\n".join(["id,country,heard", *rows]).encode(), answer_format="value")
    (table,) = study.get("/tables")["tables"]
    assert [row["bases"] for row in table["rows"]] == [None, [{"n": 6, "effective": 6, "small": True}]]
    book = study.client.send("GET", f"{study.path}/exports/topline.xlsx").content
    assert ("Shown it", 6) in [row[:2] for row in openpyxl.load_workbook(io.BytesIO(book))["Topline"].values]
    with closing(signed_in(local, ADMIN_KEY)[0]) as http:
        assert "100%*" in http.get(f"/dashboard/studies/{study.id}/tables").text
        assert "Cola" not in http.get(f"/dashboard/studies/{study.id}/questions").text.partition("listing")[2]
    # One in twenty is shown it, and a share of a few people could be near a half.
    assert study.get("/forecast", margin=0.05)["questions"][0]["answers_needed"] > 20 * 350


def test_a_correction_does_not_show_people_an_option_after_the_fact(markets):
    send(markets, "\n".join(["id,country", *(f"g{n},FR" for n in range(40))]).encode())
    (cola,) = cells(markets, "heard")["Cola (of those shown it)"]
    assert (cola["estimate"], cola["n"]) == (0.5, 80)
    assert exported(markets, "answers-wide")[80]["heard_2"] == ""
    assert "out of partworths: heard (40)." in " ".join(markets.get("/tables")["notes"])


def test_a_corrected_answer_does_not_either(local):
    heard = tick_all("heard", "Fizz", "Cola", module="m")
    heard["options"][1]["ask_if"] = "{market} = 2"
    study = local.create(choice("market", "DE", "FR", module="m"), heard, modules=[{"id": "m", "core": True}])
    rows = [f'{n},{1 + n % 2},"{[1 + n % 2]}"' for n in range(40)]
    send(study, "\n".join(["id,market,heard", *rows]).encode(), answer_format="value")
    send(study, b"id,market\n0,2\n2,2", answer_format="value")
    assert [(cell["estimate"], cell["n"]) for cell in cells(study, "heard")["Cola (of those shown it)"]] == [(1, 20)]


def test_the_base_says_when_some_people_had_no_option_to_choose(local):
    heard, buys = (tick_all(name, "Fizz", "Cola", module="m") for name in ("heard", "buys"))
    for option in buys["options"]:
        option["ask_if"] = f"{{heard}} contains {option['value']}"
    study = local.create(heard, buys, modules=[{"id": "m", "core": True}])
    assert "with any of its options to choose from" in study.get("/tables")["tables"][1]["base"]


def test_partworths_count_only_the_offers_that_were_shown(local):
    rng, tasks = np.random.default_rng(0), [task(f"t{n}", each, conjoint="c") for n, each in enumerate(FEATURES)]
    is_limited, choices = np.arange(3000) % 2 == 0, []
    for question, features in zip(tasks, FEATURES, strict=True):
        best = int((features @ WORTH).argmax())
        question["options"][best]["ask_if"] = "{plan} = 'full'"
        utility = features @ WORTH + rng.gumbel(size=(3000, 3))
        utility[is_limited, best] = -np.inf
        choices.append(1 + utility.argmax(axis=1))
    study = local.create(*tasks, attributes=["plan"], budget=10**6)
    rows = [
        ",".join(map(str, [n, "basic" if is_limited[n] else "full", *own]))
        for n, own in enumerate(np.transpose(choices))
    ]
    send(study, "\n".join(["id,plan,t0,t1,t2,t3", *rows]).encode(), answer_format="value")
    found = study.get("/conjoint")["conjoints"][0]["coefficients"]
    assert [each["estimate"] for each in found] == pytest.approx(WORTH, abs=0.07)
    send(study, "\n".join(["id,plan", *(f"{n},full" for n in range(0, 1000, 2))]).encode())
    found = study.get("/conjoint")["conjoints"][0]["coefficients"]
    assert [each["estimate"] for each in found] == pytest.approx(WORTH, abs=0.07)


@pytest.mark.parametrize(
    "labels",
    [
        "Poor|Fair|Good|Excellent",
        "Strongly disagree|Disagree|Neither agree nor disagree|Agree|Strongly agree",
        "Never|Rarely|Sometimes|Often|Always",
        "Not at all|2|3|4|Extremely",
        "Under 18|18–24|25–34|35 or over",
        "Less than $25,000|$25,000 to $49,999|$50,000 or more",
        "-2|-1|0|1|2",
        "None|1|2|More",
        "Not at all likely|1|2|3|Extremely likely",
        "Less than 6 months|6-12 months|1-2 years|3+ years",
        "Never|Once a month|Once a week|Every day",
        "Not at all|Slightly|Moderately|Very|Extremely",
        "Definitely|Probably|Might or might not|Probably not|Definitely not",
        "Much worse|Worse|About the same|Better|Much better",
        "Stimme nicht zu|Stimme eher nicht zu|Teils, teils|Stimme eher zu|Stimme zu",
        "Pas du tout satisfait|Peu satisfait|Assez satisfait|Très satisfait",
        "非常不满意|不满意|一般|满意|非常满意",
    ],
)
def test_labels_that_are_a_scale(labels):
    assert reads_as_scale(tuple(labels.split("|")))


@pytest.mark.parametrize(
    "labels",
    [
        "Bean Street|Daily Grind|Roast House",
        "North|South|East|West",
        "Yes|No",
        "Yes|No|Maybe",
        "Agree|Disagree|Neither",
        "Good|Bad|Average",
        "Often|Never|Sometimes|Always",
        "Brand 1|Brand 2|Brand 3",
        "Good|Very good|Excellent|Other",
        "Best Buy|Good Guys|Great Deals",
        "Too expensive|Too far|Too slow",
        "Low price|Good quality|Excellent service",
        "Excellent|Good|Fair|Poor|Never heard of them",
        "Very likely|Likely|Unlikely|Already own one",
        "1|2|3|4|5|Not used",
        "1-2|3-5|6+|None",
        "Once|Twice|Three or more times|Never",
        "Under £20k|£20k-£40k|Over £40k|Rather not answer",
        "Agree|Strongly agree|Disagree|Strongly disagree",
    ],
)
def test_labels_that_are_not(labels):
    assert not reads_as_scale(tuple(labels.split("|")))


def test_a_list_has_no_mean_or_box_until_it_is_said_to_be_ordered(local):
    study = local.create(choice("size", "Tall", "Grande", "Venti", "Trenta"), scale("taste"))
    send(study, b"id,size,taste\na,1,2\nb,4,5\n")
    assert list(cells(study, "size")) == ["Tall", "Grande", "Venti", "Trenta"]
    for route in ("/tables", "/estimates"):
        assert "The options of size are not known to have an order" in " ".join(study.get(route)["notes"])
    command(local, f"ordered {study.id} size")
    assert cells(study, "size")["Mean"][0]["estimate"] == 2.5
    study.post("/ordered", ordered={"taste": False})
    assert "Mean" not in cells(study, "taste")
    assert "no question" in refused(422, study.post, "/ordered", ordered={"other": True})


def test_the_readers_say_which_questions_they_took_as_ordered():
    table = b"id,text,options\ntaste,How good?,Poor|Fair|Good\nbest,Which?,Fizz|Pop|Cola\nmore,More?,No|Yes\n"
    assert [each["note"].rpartition(": ")[2] for each in read_questionnaire(table, "q.csv").notes] == ["taste", "best"]
    stated = read_questionnaire(b"id,text,options,ordered\nsize,Which?,Tall|Grande|Venti,yes\n", "q.csv")
    assert (stated.questions[0]["ordered"], stated.notes) == (True, [])


@pytest.mark.parametrize("case", ["the plain case", "nominal questions", "a good LLM"])
def test_shares_add_up_in_small_columns_and_boxes_are_their_sums(case):
    rng, (questions, crowd) = np.random.default_rng(0), borrowing.partisans(8, 7)
    frame = borrowing.fielded(borrowing.CASES[case], questions, borrowing.CASES[case].arrange(crowd, rng), 300, rng)
    for table in book(frame, TablesRequest(banner=["region>party"]), SERVICE).tables:
        rows = {
            kind: [[cell.estimate for cell in row.cells] for row in table.rows if row.kind == kind]
            for kind in ("option", "top")
        }
        shares = np.array(rows["option"], float)
        shares = shares[:, (is_given := ~np.isnan(shares[0]))]
        assert (shares.sum(axis=0), shares.min() >= 0) == (pytest.approx(1), True)
        for box in rows["top"]:
            assert np.array(box, float)[is_given] == pytest.approx(shares[-2:].sum(axis=0))
