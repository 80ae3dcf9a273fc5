"""A plan's costs are right by hand, its draft reaches its margins, and it says when something does not pay."""

import json

import numpy as np
import pyreadstat
import pytest
from pytest import approx

from tests.support.data_files import opinions
from tests.support.model import attribute
from tests.support.studies import ask, command, numeric, refused, scale, send, tick_all

STEEP = [{"minutes": 2, "price": 0.5}, {"minutes": 10, "price": 6}]
FLAT = [{"minutes": 2, "price": 5}, {"minutes": 10, "price": 5}]


@pytest.fixture
def wave(local, tmp_path):
    local.client.load(opinions(tmp_path / "wave.sav", people=1000), "wave")
    return local.client.study("wave")


def plan_of(study, prices=STEEP, margins=({"margin": 0.04},), **more):
    return study.post("/plan", prices=prices, margins=list(margins), minutes=10, **more)


def test_asking_everything_costs_what_the_usual_formula_says(wave, tmp_path):
    table, _ = pyreadstat.read_sav(tmp_path / "wave.sav")
    design_effect = (table.weight**2).mean() / table.weight.mean() ** 2
    plan = plan_of(wave, FLAT, [{"margin": 0.02}])
    widest = (table.filter(like="view") / 4).var().max()
    assert plan["everything"]["completes"] == approx(1.96**2 * widest * design_effect / 0.02**2, rel=0.1)
    assert plan["everything"]["cost"] == 5 * plan["everything"]["completes"]
    assert not plan["splitting_pays"]
    assert plan["summary"][0].startswith("Splitting does not pay")
    assert plan["draft"]["per_respondent"] == 8
    assert all(length["fieldwise"]["completes"] >= plan["everything"]["completes"] for length in plan["lengths"])


@pytest.mark.full
def test_the_draft_reaches_its_margins_with_other_people(local, wave, tmp_path, seeded_draws):
    plan = plan_of(wave, margins=[{"margin": 0.04}, {"margin": 0.05, "where": ["region:West"]}])
    assert plan["cheapest"]["cost"] < min(plan["everything"]["cost"], plan["plain_split"]["cost"])
    assert plan["draft"]["follows"] == "wave"
    assert len(plan["draft"]["difficulties"]) == 8
    study = local.client.create_study(plan["draft"] | {"draft": False})
    others, _ = pyreadstat.read_sav(opinions(tmp_path / "others.sav", plan["cheapest"]["completes"], seed=1))
    for person in others.to_dict("records"):
        region = {"region": ("East", "West")[int(person["region"]) - 1]}
        while ask(study, person["id"], person.get, region, weight=person["weight"])["status"] == "assigned":
            pass
    rows = study.estimates(weights="auto", where="region:West")
    assert max(row["ci_high"] - row["ci_low"] for row in rows) / 2 / 4 == approx(0.05, rel=0.15)
    assert study.status()["spent"] == approx(plan["cheapest"]["cost"])


def test_the_core_is_the_question_that_predicts_the_rest(local, tmp_path):
    table, _ = pyreadstat.read_sav(opinions(tmp_path / "wave.sav", questions=16))
    summary = table.filter(like="view").mean(axis=1).round()
    local.client.load(opinions(tmp_path / "wave.sav", questions=16, overall=summary), "wave")
    study = local.client.study("wave")
    assert plan_of(study, [{"minutes": 5, "price": 1}, {"minutes": 10, "price": 6}])["core"]["units"][0] == "overall"


def test_a_study_with_logic_and_every_kind_can_be_planned(local):
    questions = [
        *(scale(f"s{n}", module=f"m{n // 2}") for n in range(6)),
        numeric("spend", ask_if="{s0} > 2", module="m0"),
        tick_all("modes", module="m3"),
        {"id": "why", "text": "Why?", "kind": "text", "module": "m3"},
    ]
    study = local.create(*questions, completes=300, per_respondent=4, unit="module")
    rows = np.random.default_rng(0).integers(1, 6, (300, 6))
    lines = [
        f"p{n},{','.join(map(str, row))},{n % 90 if row[0] > 2 else ''},{1 + n % 2},So" for n, row in enumerate(rows)
    ]
    send(study, "id,s0,s1,s2,s3,s4,s5,spend,modes,why\n" + "\n".join(lines), answer_format="value")
    plan = plan_of(study, margins=[{"margin": 0.08}], core=["m1"])
    assert plan["core"]["units"] == ["m1"]
    assert local.client.create_study(plan["draft"]).get()["questions"][6]["ask_if"] == "{s0} > 2"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"prices": STEEP[:1]}, "two lengths or more"),
        ({"margins": [{"margin": 3}]}, "write 0.03"),
        ({"margins": [{"margin": 0.05, "where": ["region:Mars"]}]}, "Mars"),
        ({"core": ["absent"]}, "no unit 'absent'"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(wave, change, cause):
    assert cause in refused(422, plan_of, wave, **change)


def test_a_wave_whose_questions_rotated_is_refused(local):
    study = local.create(*(scale(f"s{n}") for n in range(4)), completes=120, per_respondent=1)
    for person in range(120):
        ask(study, person, 1 + person % 5)
    assert "rotat" in refused(422, plan_of, study)


@pytest.mark.parametrize(
    ("is_informed", "input_price", "verdict"),
    [(True, 0.1, "pays"), (True, 1e4, "does_not_pay"), (False, 500, "does_not_pay")],
)
def test_a_pilot_is_priced_first_and_tells_whether_a_model_pays(
    local, model, tmp_path, is_informed, input_price, verdict
):
    table, _ = pyreadstat.read_sav(opinions(tmp_path / "wave.sav"))
    # Only the model can tell what a postcode means, since each person has their own.
    postcodes = [f"{chr(65 + n % 26)}{n}" for n in range(len(table))]
    known = dict(zip(postcodes, table.filter(like="view").to_dict("records"), strict=True))
    local.client.load(opinions(tmp_path / "wave.sav", postcode=postcodes), "wave", column=["postcode=attribute"])
    study = local.client.study("wave")

    def script(body):
        asked = next(name for name in table.filter(like="view") if name in json.dumps(body))
        return int(known[attribute(body, "postcode")][asked]) - 1 if is_informed else len(model.calls) % 5

    model.script = script
    name = local.add_model(model, input_price=input_price, output_price=0)
    cost = study.post("/plan/pilot-cost", prices=STEEP, margins=[{"margin": 0.04}], model=name)
    assert model.calls == []
    llm = plan_of(study, model=name, run_pilot=True)["llm"]
    assert len(model.calls) == cost["calls"] == llm["predictions"] == 400
    assert llm["verdict"] == verdict
    assert llm["explains"] == approx(float(is_informed), abs=0.05)


@pytest.mark.full
def test_the_command_plans_from_a_file_as_from_its_study(local, wave, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "--minutes 10 --price 2=0.5 --price 10=6 --margin 0.04 --core view1"
    from_file = command(local, f"plan wave.sav {options} --plot cost.svg")
    from_study = command(local, f"plan wave {options}")
    cheapest = next(line for line in from_study.splitlines() if line.startswith("The cheapest design"))
    assert cheapest in from_file
    assert "<svg" in (tmp_path / "cost.svg").read_text()
    command(local, "create wave-next-2.json")
    assert local.client.study("wave-next").get()["state"] == "draft"


@pytest.mark.full
def test_a_plan_counts_on_modelling_only_if_asked_to(local, tmp_path):
    state = np.random.default_rng(1).choice(list("ABCDEFGH"), 1000)
    local.client.load(opinions(tmp_path / "wave.sav", people=1000, state=state), "wave")
    wave = local.client.study("wave")
    margins = [{"margin": 0.05}, {"margin": 0.06, "where": ["state:A"]}]
    usual, counting = (plan_of(wave, FLAT, margins, modelled=modelled) for modelled in (False, True))
    everyone, state_a = usual["promises"]
    assert everyone["modelled_margin"] is None
    assert state_a["modelled_margin"] < state_a["margin"] == approx(0.06, rel=0.01)
    assert state_a["modelled_times"] > 1.5
    assert "The plan does not count on that" in " ".join(usual["summary"])
    assert counting["cheapest"]["completes"] < 0.9 * usual["cheapest"]["completes"]
    assert counting["promises"][1]["modelled_margin"] <= 0.0601 < counting["promises"][1]["margin"]
    assert "subgroup" in refused(422, plan_of, wave, modelled=True)
