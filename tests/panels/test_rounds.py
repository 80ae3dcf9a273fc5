import json

import numpy as np
import pytest

from tests.support.datasets import write_table
from tests.support.model import completion, prompt_of, with_chances
from tests.support.panels import NAMES, PANEL, QUESTIONS, camps
from tests.support.servers import ADMIN_KEY, Fieldwise, eventually
from tests.support.studies import command, refused, scale, signed_in

ANSWERS, PARTY = camps(80, seed=1)


def set_up(study, members=80):
    answers, party = camps(400)
    earlier = [
        {"attributes": {"party": p}, "answers": dict(zip(NAMES, row, strict=True))}
        for row, p in zip(answers.tolist(), party, strict=True)
    ]
    earlier[0]["answers"] = {"tell": ""}
    study.post("/panel/training", respondents=earlier)
    study.post(
        "/pool", people=[{"id": n, "attributes": {"party": PARTY[n] if n else "unheard of"}} for n in range(members)]
    )
    eventually(lambda: study.get("/panel")["state"] == "ready")
    return study


def answer(study, member):
    unit = study.next_assignment(member)["unit"]
    return study.respond(member, {unit: int(ANSWERS[int(member), NAMES.index(unit)])})


def accuracy(study):
    predicted = [[target["value"] for target in member["targets"]] for member in study.get("/panel/members")["members"]]
    return (predicted == ANSWERS[:, 4:]).mean()


@pytest.mark.full
def test_four_rounds_across_a_restart_with_some_never_answering(database_url, tmp_path):
    with Fieldwise(tmp_path, "serve", database_url=database_url) as server:
        definition = {"id": "panel", "budget": 100, "attributes": ["party"], "questions": QUESTIONS, "panel": PANEL}
        study = set_up(server.client.create_study(definition))
        before, asked = accuracy(study), []
        for number in range(1, 5):
            opened = study.post("/rounds")
            invited, asked = opened["invitations"], [*asked, opened["question_id"]]
            assert len(invited) == 20
            assert [answer(study, member) for member in invited[:15]] == ["recorded"] * 15
            if number == 1:
                assert np.mean([PARTY[int(member)] == "none" for member in invited]) > 0.8
                assert accuracy(study) == before
                assert (
                    study.next_assignment(next(str(n) for n in range(80) if str(n) not in invited))["status"]
                    == "screened_out"
                )
                assert "still open" in refused(409, study.post, "/rounds")
                server.kill()
                server.start()
                assert study.get("/rounds/1")["invitations"] == invited
            closed = study.post(f"/rounds/{number}/close")
            assert (closed["answered"], closed["shares"]["model_based"]) == (15, True)
            assert study.next_assignment(invited[-1])["status"] != "assigned"
        assert (asked[0], sorted(asked), study.status()["spent"]) == ("tell", sorted(NAMES[:4]), 60)
        assert accuracy(study) > before + 0.04
        assert {row["n"] for row in study.estimates()} == {row["n"] for row in study.estimates(by="party")} == {0}
        assert "no candidate" in refused(409, study.post, "/rounds")
        page = signed_in(server, ADMIN_KEY)[0].get("/dashboard/studies/panel").text
        assert ("15 of 20" in page, "Model-based" in page) == (True, True)
        assert "model_based_probability" in server.client.send("GET", f"{study.path}/panel/members.csv").text


@pytest.mark.full
def test_what_stops_a_round_is_named(service):
    def create(**panel):
        return service.create(*QUESTIONS, attributes=["party"], panel=PANEL | panel, budget=7)

    assert "'aim' appears 2 times" in refused(422, create, candidates=["aim", "tell"])
    assert "not in the operator's settings" in refused(422, create, model="llm:absent")
    assert "not trained" in refused(409, create().post, "/rounds")
    assert "none has answered noise" in refused(
        422, create().post, "/panel/training", respondents=[{"answers": {"aim": 1}}] * 30
    )
    assert "is nobody" in refused(422, set_up(create(share=0.001)).post, "/rounds")
    assert "not a panel" in refused(409, service.create(scale("a")).get, "/panel")
    study = set_up(create(selection="k-means", impute=True))
    study.exclude([str(n) for n in range(40)], "left the panel")
    invited = study.post("/rounds")["invitations"]
    assert (len(invited), min(map(int, invited)) >= 40) == (7, True)
    study.erase(invited[0])
    assert study.post("/rounds/1/close")["shares"]["members"] == 39


def test_a_language_model_as_the_response_model(local, model, tmp_path):
    def script(body):
        told = [f'"How about tell?", they said "Level {n}"' in prompt_of(body) for n in (1, 2)]
        return with_chances(*((0.9, 0.1) if told[0] else (0.1, 0.9) if told[1] else (0.5, 0.5)))

    model.script = script
    panel = PANEL | {"model": f"llm:{local.add_model(model)}", "helper": "latent-class", "selection": "k-means"}
    study = set_up(local.create(*QUESTIONS, attributes=["party"], panel=panel, llm_budget={"calls": 1}))
    assert "llm_budget" in refused(409, study.post, "/rounds")
    study.adjust(llm_budget={"calls": 100})
    model.script = lambda body: completion("I cannot say.")
    assert "not_json" in refused(503, study.post, "/rounds")
    model.script = script
    assert study.post("/rounds")["question_id"] == "tell"
    assert study.status()["llm"]["calls"] == len(model.calls) == 2 + 2 + 4 + 4 * 2 * 2
    assert not any("party" in prompt_of(call) for call in model.calls)
    study.download("/panel/sequences.jsonl", tmp_path / "lines")
    examples = [json.loads(line)["messages"] for line in (tmp_path / "lines").read_text().splitlines()]
    assert len(examples) == 399 * 6
    assert any(example[:2] == model.calls[0]["messages"] for example in examples)


def test_a_panel_from_the_command_line(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study, (answers, party) = local.create(*QUESTIONS, attributes=["party"], panel=PANEL), camps(200)
    write_table(tmp_path / "earlier.csv", ["id", "party", *NAMES], ([n, party[n], *answers[n]] for n in range(200)))
    write_table(tmp_path / "members.csv", ["id", "party"], enumerate(PARTY))
    write_table(tmp_path / "everyone.csv", ["id", *NAMES], ([n, *row] for n, row in enumerate(ANSWERS)))
    command(local, f"import {study.id} pool members.csv")
    command(local, f"panel train {study.id} earlier.csv")
    eventually(lambda: "ready" in command(local, f"panel status {study.id}"))
    answer(study, command(local, f"panel open {study.id}").split()[-1])
    assert "1 of 20 answered" in command(local, f"panel close {study.id}")
    command(local, f"panel export {study.id} members.csv")
    assert len((tmp_path / f"{study.id}-members.csv").read_text().splitlines()) == 1 + 80 * 2 * 2
    assert "19 recorded" in command(local, f"import {study.id} answers everyone.csv")
    assert (study.get("/panel")["rounds"][0]["answered"], {row["n"] for row in study.estimates()}) == (20, {0})
