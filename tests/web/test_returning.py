"""People who come back, double tap, leave blanks or arrive late."""

import httpx
import pytest

from tests.support.browsing import Browser
from tests.support.interviews import dispositions
from tests.support.servers import eventually
from tests.support.studies import exported, numeric, refused, scale

EXITS = {
    f"{name}_url": f"https://panel.example/{name}" for name in ("complete", "screen_out", "quota_full", "declined")
}
PAGES = scale("a", module="m"), scale("b", module="m", new_page=True, text="Why {a}?")


def survey(service, *questions, link=None, **settings):
    settings = {"budget": None, "completes": 9, "unit": "module", "cost_per_complete": 1} | settings
    return service.create(*questions or PAGES, link=EXITS | (link or {}), **settings)


def said(study):
    return {row["question_id"]: row["value"] for row in exported(study, "answers-long")}


@pytest.mark.parametrize("link", [{}, {"survey_url": "https://survey.example/7"}])
def test_a_scanners_get_claims_and_spends_nothing(local, link):
    study = survey(local, link=link, completes=1, public_starts_per_address_per_hour=1)
    for person in ("r", "r", "other"):
        assert Browser(local, study, person).open().status == 200
    assert dispositions(study) == {}
    mine = Browser(local, study).start()
    assert "survey.example" in mine.exit if link else "How about a?" in mine.text


def test_a_second_device_goes_on_but_cannot_read_or_change_what_was_said(service):
    study = survey(service)
    first = Browser(service, study).start()
    old_page = first.hidden
    assert "Why Level 2?" in first.answer(a=2).text
    second = Browser(service, study).open()
    assert "Why [your earlier answer]?" in second.answer().text
    assert "another browser" in second.post(old_page | {"answers.a": 5}).text
    assert second.open().answer(b=3).exit == EXITS["complete_url"]
    assert Browser(service, study).open().exit == EXITS["complete_url"]
    assert (said(study), study.status()["spent"]) == ({"a": "2", "b": "3"}, 1)


def test_a_blank_is_asked_about_once_and_a_required_one_always(local):
    study = survey(local, scale("a", module="m"), scale("b", module="m", required=True))
    browser = Browser(local, study).start()
    assert "Please answer this" in browser.answer(a=1).answer(a=1).text
    assert "not answered" in browser.answer(b=1).text
    assert said(study) == {}
    assert browser.answer(b=1).exit == EXITS["complete_url"]


def test_each_ending_is_true(local):
    study = survey(local, scale("a"), completes=1)
    assert Browser(local, study, "no").open().post({"consent": "no"}).exit == EXITS["declined_url"]
    assert Browser(local, study, "blank").start().answer().answer().exit == EXITS["screen_out_url"]
    last = Browser(local, study, "last").start()
    assert "already started" in Browser(local, study, "last").open().post({"consent": "no"}).text
    assert Browser(local, study, "late").open().exit == EXITS["quota_full_url"]
    study.post("/pause")
    assert "paused" in Browser(local, study, "new").open().text
    assert last.answer(a=1).exit == EXITS["complete_url"]
    assert (dispositions(study)["complete"], study.status()["spent"]) == (1, 1)


def test_someone_whose_place_was_taken_is_not_told_that_they_finished(local):
    study = survey(local, scale("a"), completes=1, lease_seconds=1)
    slow = Browser(local, study, "slow").start()
    local.clock.advance(1)
    eventually(lambda: Browser(local, study, "quick").open().status == 200)
    assert Browser(local, study, "quick").start().answer(a=1).exit == EXITS["complete_url"]
    slow.open()
    assert (slow if slow.exit else slow.answer()).exit == EXITS["quota_full_url"]


def test_a_class_of_300_passes_and_only_starts_count(local):
    study = survey(local, scale("a"), completes=400)
    with httpx.Client(base_url=local.url) as http:
        http.get(f"/s/{study.id}?workerId=0")
        statuses = {http.post(f"/s/{study.id}?workerId={n}", data={"consent": "yes"}).status_code for n in range(300)}
    assert statuses == {303}
    strict = survey(local, public_starts_per_address_per_hour=1)
    assert Browser(local, strict).start().open().post({"consent": "yes"}).status == 200
    assert "in 60 min" in Browser(local, strict, "next").start().text


@pytest.mark.parametrize(("typed", "stored"), [("2,5", "2.5"), (" 2.5", "2.5"), ("1,500", "1500"), ("two", None)])
def test_a_number_is_stored_as_it_was_meant_or_asked_again(local, typed, stored):
    study = survey(local, numeric("n", 0, 2000))
    Browser(local, study).start().answer(n=typed)
    assert said(study).get("n") == stored


def test_a_links_parameters_are_not_the_pages_fields(local):
    browser = Browser(local, survey(local), consent="no", assignment_id="x", **{"answers.a": "5"})
    assert "Why Level 1?" in browser.start().answer(a=1).text


def test_a_study_sets_its_language_and_words(local):
    study = survey(local, link={"language": "he", "words": {"continue": "המשך"}})
    page = Browser(local, study).start().page
    assert (page.html["lang"], page.html["dir"], page.button.text) == ("he", "rtl", "המשך")
    assert "no such words" in refused(422, survey, local, link={"words": {"next": "Weiter"}})


def test_the_preview_walks_any_path_and_stores_nothing(local):
    questions = (*PAGES, scale("c", module="n", ask_if="{arm} = 'two'"))
    arms = [{"id": "arm", "arms": [{"id": "one"}, {"id": "two"}]}]
    modules = [{"id": "m", "core": True}]
    study = survey(local, *questions, experiments=arms, modules=modules, screen_out_if=["{a} = 5"])

    def preview(arm):
        return Browser(local, study, test=1).signed_in().start(**{"variables.arm": arm})

    assert EXITS["screen_out_url"] in preview("one").answer(a=5).text
    assert EXITS["complete_url"] in preview("one").answer(a=1).answer(b=1).text
    assert "How about c?" in preview("two").answer(a=1).answer(b=1).text
    assert dispositions(study) == {}


def test_what_is_typed_beside_an_option_is_never_dropped_and_is_piped(local):
    options = [{"value": 1, "label": "North"}, {"value": 2, "label": "Elsewhere", "specify": "place"}]
    study = survey(local, {"id": "a", "options": options, "module": "m"}, PAGES[1])
    browser = Browser(local, study).start().answer(a=1, place="Wales")
    assert "empty the box" in browser.text
    assert "Why Wales?" in browser.answer(place="Wales").text
