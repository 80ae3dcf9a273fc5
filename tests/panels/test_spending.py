import pytest

from fieldwise.predictions import outbox
from tests.panels.test_rounds import answer, set_up
from tests.support.model import failure, prompt_of, with_chances
from tests.support.panels import PANEL, QUESTIONS
from tests.support.servers import ADMIN_KEY, eventually
from tests.support.studies import at_once, notices, refused, settled, signed_in


def working(body):
    return with_chances(*((0.9, 0.1) if 'said "Level 1"' in prompt_of(body) else (0.4, 0.6)))


@pytest.fixture
def panel(service, model, monkeypatch):
    monkeypatch.setattr(outbox, "HOLD_SECONDS", 0.5)
    model.script = working
    return set_up(
        service.create(*QUESTIONS, attributes=["party"], panel=PANEL | {"model": f"llm:{service.add_model(model)}"})
    )


def test_reads_spend_nothing(service, model, panel):
    analyst = service.with_key(panel, "analyst")
    assert settled(panel)["llm"]["calls"] == len(model.calls) == 2
    replies = at_once(lambda _: analyst.get("/panel/shares"), range(5))
    assert replies[0]["targets"][0]["options"][0]["probability"] == pytest.approx(0.4, abs=0.01)
    panel.get("/panel/members")
    assert settled(panel)["llm"]["calls"] == len(model.calls) == 2


def test_an_analyst_gets_no_members_own_predictions(service, panel):
    analyst = service.with_key(panel, "analyst")
    page = analyst.get("/panel/members")
    assert (page["members"], page["reason"]) == ([], "too_few")
    assert "min_base" in refused(403, analyst.get, "/panel/members.csv")
    panel.adjust(min_base=1)
    assert len(analyst.get("/panel/members")["members"]) == 80


@pytest.mark.full
@pytest.mark.parametrize("status", [401, 402])
def test_a_round_closed_during_an_outage_gets_its_shares_afterwards(service, model, panel, status):
    panel.post("/rounds")
    panel.post("/rounds/1/close")
    invited = panel.post("/rounds")["invitations"]
    before = settled(panel)["llm"]["calls"]
    with service.store.write(panel.id) as tx:  # as if the answers to come were not among those looked at
        tx.connection.exec_driver_sql("DELETE FROM prompts")
        model.script = lambda body: failure(status)
    for member in invited:
        answer(panel, member)
    assert panel.post("/rounds/2/close")["shares"] is None
    assert all("cannot be used" in refused(503, panel.get, "/panel/shares") for _ in range(3))
    assert f"HTTP {status}" in notices(panel)["model_held"]
    assert "are held" in signed_in(service, ADMIN_KEY)[0].get(f"/dashboard/studies/{panel.id}").text
    eventually(lambda: panel.status()["llm"]["calls"] == before)
    model.script = working
    shares = eventually(lambda: panel.get("/panel")["rounds"][1]["shares"])
    assert (shares, "model_held" in notices(panel)) == (panel.get("/panel/shares"), False)


def test_a_weight_of_0_stops_an_open_round(local):
    study = set_up(local.create(*QUESTIONS, attributes=["party"], panel=PANEL))
    opened = study.post("/rounds")
    study.set_weights({opened["question_id"]: 0})
    assert study.next_assignment(opened["invitations"][0])["status"] == "screened_out"
    study.set_weights({opened["question_id"]: 1})
    assert answer(study, opened["invitations"][0]) == "recorded"
