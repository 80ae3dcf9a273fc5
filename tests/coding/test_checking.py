"""The queue of checks, and what corrections, exclusions, erasure and keys do to it."""

from collections import Counter

import numpy as np
import pytest
import sqlalchemy as sa

from fieldwise.db import tables
from tests.support import coding
from tests.support.coding import CODES, WHY, as_checks, check, opened, shares, supply, write_in
from tests.support.studies import at_once, exported, refused, scale, signed_in


@pytest.fixture
def crowd():
    return coding.made_up(400, np.random.default_rng(0))


def test_checkers_at_once_never_get_the_same_answer_or_the_models_codes(service, crowd):
    study = crowd.loaded(service)
    batches = at_once(lambda _: study.post("/checks/next", count=7)["answers"], range(12), threads=6)
    handed = [answer for batch in batches for answer in batch]
    assert len({answer["respondent_id"] for answer in handed}) == 84
    assert {tuple(answer) for answer in handed} == {("question_id", "respondent_id", "text")}
    assert all(answer["text"] == crowd.texts[int(answer["respondent_id"][1:])] for answer in handed)
    at_once(lambda batch: study.post("/checks", checks=as_checks(batch, crowd.truth)), batches[::-1])
    assert Counter(row["check"] for row in exported(study, "codes")) == {"drawn": 84, "": 316}


def test_answers_on_which_the_model_is_unsure_are_checked_more_often(local, crowd):
    study = crowd.loaded(local)
    check(study, crowd.truth, 60)
    chance = np.array([float(row["probability"]) for row in exported(study, "codes")])
    assert chance[crowd.unsure].mean() > 1.4 * chance[~crowd.unsure].mean()


def test_undo_takes_back_one_check_though_it_was_sent_twice(service, crowd):
    study = crowd.loaded(service)
    check(study, crowd.truth, 60)
    before = study.estimates()
    (answer,) = study.post("/checks/next")["answers"]
    about = {name: answer[name] for name in ("question_id", "respondent_id")}
    for _ in range(2):
        study.post("/checks", checks=[about | {"codes": [6]}])
    assert study.estimates() != before
    assert study.post("/checks/undo", **about) == answer
    assert study.estimates() == before
    assert study.post("/checks/next")["answers"] != [answer]
    assert "no check" in refused(409, study.post, "/checks/undo", **about)


def test_a_request_with_one_bad_check_stores_none(local):
    study = opened(local, ["One", "Two"])
    good, other = ({"question_id": "why", "respondent_id": name, "codes": [1]} for name in ("p0", "p1"))
    assert "checks.1.codes" in refused(422, study.post, "/checks", checks=[good, other | {"codes": [9]}])
    assert "appears twice" in refused(422, study.post, "/checks", checks=[good, good])
    assert "not a text" in refused(422, study.post, "/checks", checks=[good, other | {"question_id": "a"}])
    assert study.get("/coding/why")["checked"] == 0


def test_the_index_gives_each_question_enough_checks_and_then_favours_the_harder(local, seeded_draws):
    rng = np.random.default_rng(0)
    easy = coding.made_up(600, rng, missed=0, added=0)
    study = local.create(scale("a"), WHY, WHY | {"id": "hard"}, per_respondent=3, budget=10**6)
    write_in(study, easy.texts, hard=easy.texts)
    for name, crowd in (("why", easy), ("hard", coding.useless(easy, rng))):
        study.put(f"/coding/{name}", model="supplied", codes=easy.codes)
        supply(study, coding.as_lists(crowd.model), question=name)
    counts = Counter(answer["question_id"] for _ in range(15) for answer in check(study, easy.truth, 20))
    assert counts["hard"] > 3 * counts["why"] >= 90
    assert all(one["has_enough_checks"] for one in study.get("/coding")["questions"])
    assert {answer["question_id"] for answer in check(study, easy.truth, 5, question="why")} == {"why"}


def test_progress_says_how_many_checks_a_margin_needs_and_where_the_model_goes_wrong(local, seeded_draws):
    crowd = coding.made_up(1500, np.random.default_rng(0), missed=0, added=0)
    swapped = crowd.right[:, 0] & ~crowd.right[:, 2] & (np.arange(1500) % 2 == 0)
    crowd.model[swapped, 0], crowd.model[swapped, 2] = False, True
    study = crowd.loaded(local)
    assert [study.get("/coding/why")[name] for name in ("margin", "checks_needed")] == [None, 30]
    check(study, crowd.truth, 100)
    progress = study.get("/coding/why", margin=0.04)
    assert progress["margin"] == pytest.approx(max(np.subtract(shares(study, "ci_high"), shares(study, "ci_low"))) / 2)
    errors = {error["label"]: error for error in progress["errors"]}
    assert (list(errors), errors["Theme 1"]["instead"]) == (["Theme 1", "Theme 3"], "Theme 3")
    assert errors["Theme 1"]["missed"] == errors["Theme 3"]["added"] > 0
    assert progress["agreement"] == pytest.approx(1 - swapped.mean(), abs=0.12)
    check(study, crowd.truth, progress["checks_needed"])
    assert study.get("/coding/why")["margin"] == pytest.approx(0.04, rel=0.15)
    assert study.get("/coding/why", margin=0.02)["checks_needed"] is None


def test_a_corrected_answer_loses_its_codes_and_a_check_of_its_old_words_is_not_stored(service):
    study = opened(service, ["Price", "Speed"])
    supply(study, [[1], [2]])
    first, second = sorted(study.post("/checks/next", count=2)["answers"], key=lambda answer: answer["text"])
    study.post("/checks", checks=as_checks([first], [[1]]))
    for person in ("p0", "p1"):
        study.respond(person, {"why": "Staff"})
    assert "was corrected" in refused(422, study.post, "/checks", checks=as_checks([second], [[1], [2]]))
    assert [(row["model_codes"], row["checked_codes"]) for row in exported(study, "codes")] == [("", "")] * 2
    service.clock.advance(601)
    assert [answer["text"] for answer in check(study, [[3], [3]], 5)] == ["Staff"] * 2
    assert shares(study) == [0, 0, 1]


def test_exclusion_and_erasure_reach_the_figures_the_queue_the_lists_and_the_rows(service):
    study = opened(service, ["Price", "Speed", "Staff", "More staff"])
    truth = [[1], [2], [3], [3]]
    supply(study, truth)
    coding.look_up(study, truth, [0, 1])
    study.exclude(["p0", "p2"], "not real")
    study.erase("p1")
    assert [answer["text"] for answer in check(study, truth, 9)] == ["More staff"]
    assert shares(study) == [0, 0, 1]
    assert [row["respondent_id"] for row in exported(study, "codes")] == ["p3"]
    assert [answer["text"] for answer in study.get("/coding/why/answers", code=3)["answers"]] == ["More staff"]
    with service.store.read(study.id) as reader:
        for table in (tables.model_codes, tables.checks):
            assert 2 not in reader.connection.scalars(sa.select(table.c.person).where(table.c.study == reader.row.pk))
    study.restore("p0")
    assert (shares(study), shares(study, "n_checked")) == ([0.5, 0, 0.5], [2] * 3)


def test_an_analyst_sees_no_words_even_where_a_condition_reads_them(local):
    texts = [f"Call Ms Secret {n}" for n in range(40)]
    codes = [code | {"description": "Such as Secret"} for code in CODES]
    study = opened(local, texts, codes=codes, groups={"wrote": {"yes": "{why} notempty"}})
    check(study, [[1]] * 40, 40)
    analyst = local.with_key(study, "analyst")
    http, _ = signed_in(local, study.create_key("analyst"))
    seen = [analyst.get(), analyst.get("/tables", banner="why"), analyst.estimates(by="why"), analyst.status()]
    for name in ("methods.md", "reproduce.md", "codebook.csv", "estimates.csv"):
        seen.append(analyst.client.send("GET", f"{study.path}/exports/{name}").text)
    seen += [http.get(f"/dashboard/studies/{study.id}/{page}").text for page in ("question?id=why", "tables")]
    assert "Price" in seen[-2]
    assert "Secret" not in str(seen)
    for name in ("codes", "codeframes"):
        refused(403, exported, analyst, name)
    for page in ("check", "coding", "codeframe?id=why", "coded-answers?id=why"):
        assert http.get(f"/dashboard/studies/{study.id}/{page}").status_code == 403


def test_a_checker_checks_what_is_handed_out_and_changes_only_their_own(local):
    study = opened(local, ["One", "Two", "Three"])
    one, other = (local.with_key(study, "checker") for _ in range(2))
    truth = [[1]] * 3
    (answer,) = check(one, truth, 1)
    about = {name: answer[name] for name in ("question_id", "respondent_id")}
    assert "someone else" in refused(422, other.post, "/checks", checks=[about | {"codes": [2]}])
    refused(403, other.post, "/checks/undo", **about)
    assert one.post("/checks", checks=[about | {"codes": [2]}])["stored"] == 1
    unseen = next(n for n in range(3) if f"p{n}" != answer["respondent_id"])
    refused(403, coding.look_up, one, truth, [unseen])
    http, _ = signed_in(local, study.create_key("checker"))
    assert http.get(f"/dashboard/studies/{study.id}").url.path.endswith("/check")
    for page in ("tables", "data", "coded-answers?id=why", "exports/codes.csv", "check?question=why&respondent=p0"):
        assert http.get(f"/dashboard/studies/{study.id}/{page}").status_code == 403
