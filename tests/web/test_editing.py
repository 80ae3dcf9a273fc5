"""Editing a questionnaire and its settings on the dashboard."""

import pytest

from tests.support.browsing import Browser
from tests.support.dashboard import Pages
from tests.support.interviews import interview
from tests.support.model import completion, failure
from tests.support.servers import eventually
from tests.support.studies import ask, exported, notices, refused, scale

CORE = [{"id": "m", "core": True}]


def car(**more):
    return {"id": "car", "module": "m", "options": [{"value": 1, "label": "Yes"}, {"value": 2, "label": "No"}], **more}


@pytest.mark.parametrize(
    "edits",
    [
        {"option.0.value": "0", "option.1.value": "1"},
        {"option.0.value": "0", "option.1.value": "-1"},
        {"option.0.label": "No", "option.1.label": "Yes"},
    ],
    ids=["shifted", "reversed", "labels swapped"],
)
def test_everything_that_names_an_option_follows_its_recode(local, edits):
    why = scale("why", module="m", ask_if="{car} > 1", text="Why {word}?", fills={"word": {"not": "{car} anyof [2]"}})
    why["options"][0]["ask_if"] = "not (2 = {car})"
    settings = {
        "screen_out_if": ["{car} = 1"],
        "quotas": [{"id": "none", "when": "{car} >= 2 and {kind} = 'walker'", "max": 5}],
        "groups": {"kind": {"driver": "{car} < 2", "walker": "{car} notempty"}},
        "population": {"car": {"2": 7}},
        "banners": {"main": {"where": ["car:2"]}},
        "modules": [*CORE, {"id": "walk", "ask_if": "{car} != 1"}],
    }
    study = local.create(car(nets={"Owners": [1]}), why, scale("far", module="walk"), draft=True, **settings)
    assert "Saved." in Pages(local, study).save("/edit?id=car", edits)
    definition = study.get("")
    value = {option["label"]: option["value"] for option in definition["questions"][0]["options"]}
    assert (
        definition["questions"][0]["nets"],
        definition["population"]["car"],
        definition["banners"]["main"]["where"],
    ) == (
        {"Owners": [value["Yes"]]},
        {str(value["No"]): 7},
        [f"car:{value['No']}"],
    )
    study.post("/launch")
    assert study.next_assignment("driver", answers={"car": "Yes"})["status"] == "screened_out"
    (page,) = study.next_assignment("walker", answers={"car": "No"})["questions"]
    assert (page["text"], len(page["options"])) == ("Why not?", 4)
    assert (interview(study, "walker", why=2)[0], study.status()["quotas"][0]["complete"]) == (["m", "far"], 1)


def test_an_attention_check_follows_a_recode_and_what_cannot_follow_is_refused(local):
    questions = car(), scale("a", 3, module="m"), scale("check", 2, expected=[1])
    study = local.create(*questions, modules=CORE, draft=True, screen_out_if=["{car} = {a}", "{a} = 3"])
    pages = Pages(local, study)
    pages.save("/edit?id=check", {"option.0.value": "0", "option.1.value": "1"})
    assert study.get("")["questions"][2]["expected"] == [0]
    assert "compares this question with 'a'" in pages.save("/edit?id=car", {"option.0.value": "0"})
    study.adjust(screen_out_if=["{a} = 3"])
    removed = {"option.1.value": "3", "option.2.value": "", "option.2.label": ""}
    assert "reads the option 'Level 3'" in pages.save("/edit?id=a", removed)


def grid(local, draft, html):
    rows = [scale(name, grid="g", row=name, text=f"Rate teh {name}", module="m", html=html) for name in ("bus", "tram")]
    return local.create(*rows, unit="module", link={}, draft=draft)


def seen_and_listed(local, study):
    if study.status()["state"] == "draft":
        study.post("/launch")
    heading = Browser(local, study).start().page.select_one(".grid > .prompt").get_text(" ").split()
    return " ".join(heading), sorted({row["text"] for row in exported(study, "codebook")})


@pytest.mark.parametrize("draft", [True, False])
@pytest.mark.parametrize(
    ("html", "edits"),
    [
        (None, {"text": "Rate the tram"}),
        ("<b>Rate teh</b>", {"html": "<b>Rate the</b>"}),
        ("<b>Rate teh</b>", {"html": "<b>Rate the</b>", "text": "Rate the tram"}),
    ],
)
def test_respondents_and_the_codebook_get_a_grids_new_heading(local, draft, html, edits):
    study = grid(local, draft, html)
    assert "Saved." in Pages(local, study).save("/edit?id=tram", edits)
    assert seen_and_listed(local, study) == ("Rate the", ["Rate the bus", "Rate the tram"])


@pytest.mark.parametrize("edits", [{"text": "Rate the tram"}, {"text": "Rate the tram", "html": "<b>Judge</b>"}])
def test_two_wordings_that_would_differ_are_refused(local, edits):
    study = grid(local, False, "<b>Rate teh</b>")
    assert "give it the same words" in Pages(local, study).save("/edit?id=tram", edits)


@pytest.mark.parametrize("draft", [True, False])
def test_saving_no_change_records_none_and_no_two_options_get_one_label(local, draft):
    study = local.create(scale("a", text="Two\nlines", html="<p>Two</p>\n<p>lines</p>"), draft=draft)
    pages = Pages(local, study)
    assert "Nothing was changed." in pages.save("/edit?id=a", {})
    assert "its own label" in pages.save("/edit?id=a", {"option.0.label": "Same", "option.1.label": "same"})
    assert [entry["action"] for entry in study.get("/audit")["entries"]] == ["create"]
    assert "was changed" not in study.client.send("GET", f"{study.path}/exports/methods.md").text


def test_a_question_can_ask_for_whole_numbers(local):
    study = local.create({"id": "n", "min": 0, "max": 9}, link={}, draft=True)
    Pages(local, study).save("/edit?id=n", {"whole": "on"})
    study.post("/launch")
    assert "Please give a whole number" in Browser(local, study).start().answer(n="2.5").text
    assert "not a whole number" in refused(422, study.respond, "r", {"n": 2.5})


def both_open(local, study, page):
    """Two admins have the page open. Each function saves one's edits."""

    def opened():
        pages = Pages(local, study)
        pages.read(page)
        fields = pages.fields()
        return lambda edits: pages.post(page, **fields | edits)

    return opened(), opened()


def test_two_admins_edits_to_different_rows_are_both_kept(service):
    quotas = [{"id": name, "when": f"{{sex}} = '{name}'", "max": 5} for name in "xmf"]
    groups = {"g": {"one": "{sex} = 'm'", "two": "{sex} = 'f'"}}
    study = service.create(attributes=["sex"], quotas=quotas, groups=groups)
    first, second = both_open(service, study, "/settings")
    removed = {f"quota.0.{column}": "" for column in ("id", "when", "max")}
    assert "Saved." in first(removed | {"quota.1.max": "6", "group.0.when": "{sex} = 'M'"})
    added = {"quota.3.id": "n", "quota.3.when": "{sex} = 'n'", "quota.3.max": "1"}
    assert "Saved." in second(added | {"quota.2.max": "7", "group.1.value": "2nd"})
    definition = study.get("")
    assert [(each["id"], each["max"]) for each in definition["quotas"]] == [("m", 6), ("f", 7), ("n", 1)]
    assert definition["groups"] == {"g": {"one": "{sex} = 'M'", "2nd": "{sex} = 'f'"}}


@pytest.mark.parametrize(
    ("page", "field", "values"),
    [
        ("/settings", "quota.0.max", ("6", "7")),
        ("/settings", "screen_out_if", ("{sex} = 'x'", "{sex} = 'y'")),
        ("/edit?id=a", "text", ("One?", "Two?")),
    ],
)
def test_the_second_edit_to_the_same_thing_is_refused(local, page, field, values):
    study = local.create(attributes=["sex"], quotas=[{"id": "m", "when": "{sex} = 'm'", "max": 5}])
    first, second = both_open(local, study, page)
    first({field: values[0]})
    saved = study.get("")
    assert ("Someone else has changed" in second({field: values[1]}), study.get("")) == (True, saved)


@pytest.mark.parametrize(("page", "field"), [("/settings", "screen_out_if"), ("/edit?id=a", "ask_if")])
def test_a_condition_that_was_typed_before_a_recode_is_refused(local, page, field):
    study = local.create(car(), scale("a"), modules=CORE, draft=True)
    save, _ = both_open(local, study, page)
    Pages(local, study).save("/edit?id=car", {"option.0.value": "2", "option.1.value": "1"})
    assert "changed the questions' options" in save({field: "{car} = 1"})


def test_two_admins_edits_to_different_modules_are_both_kept(local):
    study = local.create(*(scale(name, module=name) for name in "abc"), draft=True)
    for save, name in zip(both_open(local, study, "/questionnaire"), "ab", strict=True):
        assert "Saved." in save({f"core.{name}": "yes"})
    assert [unit["core"] for unit in study.status()["units"]] == [True, True, False]


def test_a_refused_key_shows_again_and_is_not_blamed_for_another_failure(local, model):
    study = local.create(scale("a"), model=local.add_model(model), pool_size=0)
    pages = Pages(local, study)

    def predict(person, reply, until):
        model.script = lambda body: reply()
        study.post("/predictions/retry")
        ask(study, person, 1, history=[{"question": "Who?", "answer": person}])
        eventually(lambda: until(notices(study)))
        return notices(study)

    def refuse_key(person):
        return predict(person, lambda: failure(401), lambda found: "model_held" in found)["model_held"]

    detail = refuse_key("first")
    assert detail not in pages.post(kind="model_held", detail=detail)
    predict("second", lambda: completion(0), lambda found: "model_held" not in found)
    assert refuse_key("third") == detail
    eventually(lambda: detail in pages.read())
    found = predict("fourth", lambda: failure(400, "content_filter"), lambda found: "failed_predictions" in found)
    assert ("filtered" in found["failed_predictions"], "key" in str(found), "unauthorized" in str(found)) == (
        True,
        False,
        False,
    )
