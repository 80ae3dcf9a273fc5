"""Whatever happens to an interview study, its limits hold, its money adds up and no answer is lost."""

import random

import pytest
import sqlalchemy as sa

from fieldwise.client import ApiError
from fieldwise.db import tables
from fieldwise.records import check, queries
from tests.support.interviews import QUESTIONS, interview, tracker
from tests.support.studies import exported, send

QUOTAS = [{"id": "men", "when": "{sex} = 'm'", "max": 2}, {"id": "glad", "when": "{overall} = 2", "max": 2}]


def expire(service, study, *_):
    with service.store.write(study.id) as tx:
        tx.connection.execute(
            sa.update(tables.assignments).where(tables.assignments.c.study == tx.row.pk).values(expires_at=0)
        )
        tx.row.next_expiry = 0


def actions(service, study, rng, acknowledged):
    person, sex = str(rng.randrange(9)), {"sex": rng.choice("mf")}
    said = {q["id"]: rng.choice([12, 30, 30, 70] if q["id"] == "age" else [1, 2]) for q in QUESTIONS}
    some = {name: said[name] for name in rng.sample(sorted(said), rng.randint(1, 3))}

    def post(answers, **more):
        if study.respond(person, answers, **more) != "ignored":
            acknowledged.update((person, name, str(value)) for name, value in answers.items())

    def erase():
        study.erase(person)
        acknowledged.difference_update([each for each in acknowledged if each[0] == person])

    row = f"id,Finished,{','.join(said)}\n{person},{rng.randrange(2)},{','.join(map(str, said.values()))}"
    return {
        lambda: interview(study, person, sex, pages=rng.randrange(5), **said): 10,
        lambda: post(some, finished=rng.random() < 0.3): 5,
        lambda: post({name: said[name] for name in ("age", "owns_car")}): 2,
        lambda: study.next_assignment(person, exclude=[rng.choice(["bus", "closing", "screener"])]): 1,
        lambda: expire(service, study): 3,
        lambda: study.exclude([person], "test", refund=rng.random() < 0.5): 2,
        lambda: study.restore(person): 3,
        lambda: study.post(rng.choice(["/pause", "/resume", "/resume"])): 2,
        lambda: study.adjust(report=rng.choice(["mean", "top2"]), cost_per_complete=rng.randint(3, 4)): 1,
        lambda: study.adjust(groups={"g": {"x": f"{{age}} > {rng.randrange(99)}"}}): 1,
        lambda: send(study, row.encode()): 2,
        erase: 0.3,
    }


@pytest.mark.full
@pytest.mark.parametrize("seed", range(4))
def test_limits_money_and_answers(service, model, seed):
    rng, acknowledged = random.Random(seed), set()
    study = tracker(service, completes=4, budget=18, quotas=QUOTAS, model=service.add_model(model))
    for _ in range(90):
        choices = actions(service, study, rng, acknowledged)
        try:
            rng.choices(list(choices), list(choices.values()))[0]()
        except ApiError as error:
            assert error.status < 500
        status = study.status()
        assert status["counted"] == status["respondents"]["complete"] <= 4
        assert status["spent"] + status["reserved"] <= 18
        assert all(each["complete"] + each["held"] <= 2 for each in status["quotas"])
        with service.store.read(study.id) as reader:
            assert check.differences(reader) == []
            for record in queries.all_records(reader.connection, reader.row.pk):
                assert record.open or record.person.disposition not in ("screening", "in_progress")
    assert acknowledged <= {
        (row["respondent_id"], row["question_id"], row["value"]) for row in exported(study, "answers-long")
    }
    assert (
        study.estimates(question="age")[0]["n"]
        <= status["respondents"]["complete"]
        == len(exported(study, "answers-wide"))
    )
