"""Real Qualtrics surveys, taken in a browser by made-up respondents."""

import csv
import re

import pytest

from tests.support.brands import from_file, read, walk
from tests.support.browsing import pages_of
from tests.support.interviews import dispositions
from tests.support.studies import exported

SAMPLES = [
    "better_sample",
    "junk_fees",
    "minimalism",
    "no_basis",
    "obedient_twins",
    "recommendation_algorithms",
    "redistribution",
]


def sample(service, shared, name, **settings):
    return from_file(service, (shared / f"samples/{name}.qsf").read_bytes(), "survey.qsf", **settings)


@pytest.mark.full
@pytest.mark.parametrize("name", SAMPLES)
def test_it_imports_whole_and_can_be_finished(local, shared, browser, name):
    lost = read(local, (shared / f"samples/{name}.qsf").read_bytes(), "survey.qsf").get("skipped", [])
    assert [each for each in lost if not re.search("trash|timer|script|not in the survey flow", each["reason"])] == []
    study, page = sample(local, shared, name, link={}), browser.new_page()
    page.route(lambda url: not url.startswith(local.url), lambda route: route.abort())  # its pictures
    for _ in pages_of(page, f"{local.url}/s/{study.id}?respondent_id=r"):
        assert not re.search(r"\{[\w. ]+\}|e://|q://|lm://", page.content())
    assert dispositions(study) == {"complete": 1}
    page.close()


@pytest.mark.full
@pytest.mark.parametrize("name", ["minimalism", "redistribution"])
def test_people_from_the_real_export_are_asked_what_qualtrics_asked_them(local, shared, name):
    study = sample(local, shared, name, answer_format="code")
    with (shared / f"samples/{name}.csv").open(encoding="utf-8-sig") as file:
        names, _, ids, *rows = csv.reader(file)
    ours = {q["id"] for q in study.get()["questions"]}
    columns = {place: names[place] for place, each in enumerate(ids) if "QID" in each and names[place] in ours}
    for number, row in enumerate(rows[:25]):
        theirs = {question: row[place] for place, question in columns.items() if row[place]}
        arms = {"variables": {"order": row[names.index("order")]}} if "order" in names else {}
        shown, last = walk(study, number, theirs.get, **arms)
        assert (shown.keys() & set(columns.values()), last["status"]) == (theirs.keys(), "finished")
    assert len(columns) > 10
    assert len(exported(study, "answers-wide")) == 25


def test_each_person_gets_one_arm_with_its_own_words(local, shared):
    study = sample(local, shared, "junk_fees")
    kinds = {each["id"]: each for each in study.get()["questions"]}

    def first(name):
        question = kinds[name]
        value = question["options"][0]["value"] if question.get("options") else question.get("min", "Words " * 30)
        return [value] if question.get("kind") == "multi" else value

    people = [walk(study, number, first)[0] for number in range(6)]
    assert sorted(("CC.Heard" in each, any(name.startswith("Health") for name in each)) for each in people) == [
        *[(False, True)] * 2,
        *[(True, False)] * 4,
    ]
    for each in people:
        right = next(option["label"] for option in each["Hotel.MCQ"]["options"] if option["value"] == 1)
        assert right in each["Hotel.Correct"]["text"]
        assert "Hotel.Incorrect" not in each
