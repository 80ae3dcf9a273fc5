import io
import random
from collections import Counter

import numpy as np
import pyreadstat
import pytest

from tests.support.brands import SAID, brands, from_file, walk
from tests.support.interviews import dispositions
from tests.support.studies import exported, refused, scale, send


def made_up(seed):
    rng = random.Random(seed)
    home = rng.randint(0, 10)
    heard = sorted(rng.sample([1, 2, 3], rng.randint(1, 3))) if rng.random() < 0.8 else [5]
    said = {"heard": heard, "heard_4_text": "", "needs": rng.sample([1, 2, 3, 4], 4), "join": rng.randint(1, 4)}
    return SAID | said | {"spend": {"1": home, "2": 10 - home}, "taste": rng.randint(1, 5), "age": rng.randint(18, 80)}


def figures(study, question, **params):
    return {row["option"]: row["estimate"] for row in study.estimates(**params) if row["question_id"] == question}


def test_each_kinds_estimates_match_a_direct_calculation(service):
    study, people = brands(service), [made_up(seed) for seed in range(25)]
    for number, said in enumerate(people):
        assert walk(study, number, said.get)[1]["status"] == "finished"
    shares = {value: np.mean([value in each["heard"] for each in people]) for value in range(1, 6)}
    ranks = {value: np.mean([each["needs"].index(value) + 1 for each in people]) for value in range(1, 5)}
    amounts = {value: np.mean([each["spend"].get(str(value), 0) for each in people]) for value in range(1, 4)}
    for question, expected in (("heard", shares), ("needs", ranks), ("spend", amounts)):
        assert figures(study, question) == pytest.approx(expected)
    theirs = [each["age"] for each in people if 2 in each["heard"]]
    assert figures(study, "age", where="heard:2")[None] == pytest.approx(np.mean(theirs))
    assert not figures(study, "why")


def test_logic_piping_and_shuffling_follow_each_person(local):
    study = brands(local)
    seen = [walk(study, number)[0] for number in range(12)]
    orders = {tuple(option["value"] for option in each["heard"]["options"]) for each in seen}
    assert len(orders) > 2
    assert {order[3:] for order in orders} == {(4, 5)}
    assert seen[0]["taste"]["text"] == "How would you rate Bean Street? Taste"
    assert Counter("saves you $2" in each["card"]["text"] for each in seen) == {True: 6, False: 6}
    assert not {"best", "taste", "price"} & walk(study, "stranger", (SAID | {"heard": [5]}).get)[0].keys()


def test_not_shown_skipped_and_dont_know_stay_apart(local):
    study = brands(local)
    for person, said in (("unshown", {"heard": [5]}), ("skipped", {"taste": None}), ("unsure", {"taste": 5})):
        walk(study, person, (SAID | {"heard_4_text": ""} | said).get)
    cells = {row["respondent_id"]: row["taste"] for row in exported(study, "answers-marked")}
    assert cells == {"unshown": "", "skipped": "-99", "unsure": "5"}


@pytest.mark.parametrize(
    ("question", "answer", "cause"),
    [
        ("heard", [1, 5], "cannot be chosen with"),
        ("heard", [1, 1], "twice"),
        ("heard", [9], "9"),
        ("needs", [1, 1, 2, 3], "twice"),
        ("spend", {"1": 3}, "10"),
        ("spend", {"1": 12, "2": -2}, "0"),
    ],
)
def test_an_answer_that_cannot_be_right_is_refused(local, question, answer, cause):
    assert cause in refused(422, walk, brands(local), "r", (SAID | {question: answer}).get)


def test_every_kind_survives_export_import_and_erasure(service, tmp_path):
    study = brands(service)
    walk(study, "a"), walk(study, "b", made_up(1).get)

    def download(name):
        return study.client.send("GET", f"{study.path}/exports/{name}").content

    first = exported(study, "answers-wide")[0]
    assert [first[name] for name in ("heard_1", "heard_2", "needs_2", "spend_1")] == ["1", "0", "1", "6"]
    assert first["heard_4_text"] == "'=Joe's <b>"
    (tmp_path / "a.sav").write_bytes(download("answers-wide.sav"))
    columns, about = pyreadstat.read_sav(tmp_path / "a.sav", output_format="dict")
    assert (columns["why"][0], about.variable_value_labels["heard_1"][1]) == (SAID["why"], "Chosen")
    copy = from_file(service, download("codebook.csv"), "codebook.csv")
    send(copy, io.BytesIO(download("answers-wide.csv")), answer_format="value")
    for question in ("heard", "needs", "spend", "join"):
        assert figures(copy, question, by="frame") == figures(study, question, by="frame")
    assert exported(copy, "answers-wide")[0]["heard_4_text"] == first["heard_4_text"]
    study.erase("a")
    assert b"Joe" not in download("answers-long.csv")
    assert figures(study, "heard")[4] == 0


def test_an_experiments_effect_is_a_difference_by_arm(local):
    study, scores = brands(local), {"gain": [], "loss": []}
    for number in range(40):
        arm = study.next_assignment(str(number))["variables"]["frame"]
        scores[arm].append(1 + len(scores[arm]) % 3 + (arm == "loss"))
        walk(study, number, (SAID | {"join": scores[arm][-1]}).get)
    (row,) = study.get("/differences", where="frame:loss", versus="frame:gain", question="join")["differences"]
    assert (len(scores["gain"]), len(scores["loss"])) == (20, 20)
    assert row["estimate"] == pytest.approx(np.mean(scores["loss"]) - np.mean(scores["gain"]))
    assert 0 < row["ci_low"] < 1 < row["ci_high"]


def test_a_blank_interview_is_no_complete_and_a_blank_check_no_pass(local):
    settings = {"budget": None, "completes": 9, "unit": "module", "cost_per_complete": 2}
    study = local.create(scale("a", module="m"), scale("check", expected=[3]), **settings)
    walk(study, "blank", {}.get), walk(study, "careless", {"a": 2}.get), walk(study, "good", {"a": 4, "check": 3}.get)
    assert (dispositions(study)["complete"], figures(study, "a")) == (1, {None: 4})


def test_a_piped_answer_stays_text(local):
    questions = [{"id": "name", "kind": "text"}, scale("b", html="<b onclick=x()>Hi</b> {name}<script>1</script>")]
    questions = [questions[0] | {"module": "m"}, questions[1] | {"module": "m"}]
    study = local.create(*questions, unit="module")
    shown, _ = walk(study, "r", {"name": "<img src=x onerror=y> {name}", "b": 1}.get)
    assert shown["b"]["html"] == "<b>Hi</b> &lt;img src=x onerror=y&gt; {name}"
