"""What the readers take as core, and as off the scale."""

import json

import pytest

from fieldwise.questionnaire.conditions import OffScale, parse
from fieldwise.questionnaire.labels import says_no_answer
from fieldwise.readers.formats import read_questionnaire
from tests.support.interviews import interview


def core_of(read):
    return [module["id"] for module in read.modules if module.get("core")]


def test_everyone_gets_the_consent_block_of_a_real_survey(local, shared):
    read = read_questionnaire((shared / "samples/redistribution.qsf").read_bytes(), "survey.qsf")
    study = local.create(
        *read.definition.pop("questions"), **{k: v for k, v in read.definition.items() if k != "questions"}
    )
    assert {study.next_assignment(str(n))["unit"] for n in range(18)} == {"Default Question Block"}
    assert "TRUST IN PEOPLE AND INSTITUTIONS" in core_of(read)  # it has an attention check


@pytest.mark.parametrize(
    ("module", "text", "is_core"),
    [
        ("Informed_Consent", "Go on?", True),
        ("first", "Do you agree to take part in this study?", True),
        ("first", "Ihre Teilnahme ist freiwillig.", True),
        ("Welcome", "Ready?", True),
        ("first", "To show that you are reading, pick No", True),
        ("AttentionCheck1", "Pick No", True),
        ("first", "Do you agree to take part in this online opinion survey?", True),
        ("first", "I have read the information above and want to continue", True),
        ("first", "هل توافق على المشاركة في هذا الاستبيان؟", True),
        ("first", "Please select 'Strongly agree' for this item.", True),
        ("Information sheet", "Go on?", True),
        ("brand", "Please select the best answer for this question.", False),
        ("first", "Please select Strongly agree for this question.", True),
        ("first", "Do\xa0you\xa0agree\xa0to\xa0take\xa0part?", True),
        ("deal", "Do you agree with the terms of the deal?", False),
        ("deal", "Do you agree with the above statement?", False),
        ("shops", "Please select 'all that apply'", False),
        ("Medication instructions", "Which would you like to continue?", False),
        ("first", "Do you agree with the terms and conditions of this study?", True),
        ("first", "Do you wish to continue?", True),
        ("first", "For this question, please select Strongly disagree.", True),
        ("first", "Select 'Blue' if you are reading this", True),
        ("Participant information", "Clear?", True),
        ("General Instructions", "Clear?", True),
        ("first", "Please select No for this item.", True),
        ("first", "Some people rush. For this one, just answer ‘Yes’.", True),
        ("views", "Do you smoke? Select No if you have given up.", False),
        ("views", "Please select agree or disagree for this statement.", False),
        ("views", "Please choose 'Yes' or 'No'.", False),
        ("deal", "Would you accept the above offer?", False),
        ("news", "Do you pay attention to the news?", False),
        ("protest", "Would you like to take part in a march?", False),
    ],
)
def test_an_introduction_a_consent_or_a_check_is_core(module, text, is_core):
    sheet = f'id,text,options,module\nq,"{text}",No|Yes,{module}\na,Tea?,No|Yes,tea\nb,Milk?,No|Yes,milk'.encode()
    assert core_of(read_questionnaire(sheet, "q.csv")) == [module] * is_core
    assert module not in core_of(read_questionnaire(sheet, "q.csv", rotate=[module]))


@pytest.mark.parametrize(
    ("heading", "row", "is_core"),
    [
        ("Please rate each statement", "Please select Never for this item.", True),
        ("How often", "For quality purposes, please select Never.", True),
        ("How often:", "I eat glass (please select the Never option)", True),
        ("How often?", "Cars. Please select one.", False),
        ("How often?", "Not a rider? Select N/A.", False),
    ],
)
def test_a_grid_is_core_if_a_row_names_its_own_answer(heading, row, is_core):
    grid = {
        "type": "matrix",
        "name": "g",
        "title": heading,
        "columns": ["1 - Never", "One", "N/A"],
        "rows": ["Bus", row],
    }
    tea = {"type": "radiogroup", "name": "tea", "choices": ["No", "Yes"]}
    pages = [{"name": "tea", "elements": [tea]}, {"name": "habits", "elements": [grid]}]
    assert core_of(read_questionnaire(json.dumps({"pages": pages}).encode(), "survey.json")) == ["habits"] * is_core


def test_a_consent_in_no_module_is_core_and_the_rest_still_rotate(local):
    read = read_questionnaire(b"id,text,options\nok,I consent,No|Yes\na,Tea?,No|Yes\nb,Milk?,No|Yes", "q.csv")
    study = local.create(*read.questions, modules=read.modules, unit=read.unit)
    assert {tuple(interview(study, n)[0]) for n in range(12)} == {("ok", "a"), ("ok", "b")}


@pytest.mark.parametrize(
    "label",
    ["لا أعرف", "لا اعرف", "لَا أَعْرِف", "لا أعلم / لا إجابة", "نمی‌دانم", "לא יודע/ת", "पता नहीं", "Δεν ξέρω", "ไม่ทราบ",
     "Không biết", "Tidak tahu", "Nem tudom", "Nu ştiu", "Weiß nicht", "잘 모르겠다", "不知道", "わからない",
     "I'm not sure", "No idea", "(DO NOT READ) Don't know", "Don't know (VOL.)", "Weiß nicht / k.A.", "لا اعرف / رفض",
     "Don't know enough to say", "Don't know - haven't used it", "Not sure yet", "Not really sure"],
)  # fmt: skip
def test_dont_know_is_off_the_scale_in_any_of_these_languages(label):
    (question,) = read_questionnaire(f"id,text,options\nq,?,A|B|C|D|{label}".encode(), "q.csv").questions
    assert [option.get("missing", False) for option in question["options"]] == [False] * 4 + [True]


@pytest.mark.parametrize(
    "options",
    [
        "Very sure|Fairly sure|Not sure",
        "Certain|Fairly sure|Not sure",
        "Unsure|Somewhat unsure|Somewhat sure|Sure",
        "Very sure|Fairly sure|Not really sure",
        "Know a lot|Know a little|Don't know much",
        "I am very sure|I am fairly sure|I am not sure",
        "Very sure|Fairly sure|Not sure|Not at all sure",
        "أوافق بشدة|أوافق|محايد|أرفض|أرفض بشدة",
    ],
)
def test_the_end_of_a_scale_is_not_taken_for_one(options):
    (question,) = read_questionnaire(f"id,text,options\nq,?,{options}".encode(), "q.csv").questions
    assert not any(option.get("missing") for option in question["options"])


@pytest.mark.parametrize(
    "options",
    [
        "Very good opinion|Good opinion|Bad opinion|Very bad opinion|No opinion",
        "Very good idea|Good idea|Bad idea|Very bad idea|No idea",
        "A lot of say|Some say|Little say|No say|Prefer not to say",
        "Much pressure|Some pressure|Little pressure|No pressure|Not sure",
        "I am sure it is true|Probably true|Probably false|I am sure it is false|Not sure",
        "Yes for sure|Probably|Probably not|No for sure|Not sure",
        "Very sure|Sure|Somewhat sure|Not sure at all|Not sure",
        "Very sure|Somewhat sure|Not very sure|Not at all sure|Not sure",
    ],
)
def test_a_dont_know_that_ends_like_the_scale_is_still_off_it(options):
    (question,) = read_questionnaire(f"id,text,options\nq,?,{options}".encode(), "q.csv").questions
    assert [option.get("missing", False) for option in question["options"]] == [False] * 4 + [True]


def test_an_answer_that_only_looks_like_one_stays_on_the_scale():
    assert [label for label in ("لا", "لا أوافق", "לא", "नहीं", "Tidak", "不同意", "Nu") if says_no_answer(label)] == []


@pytest.mark.parametrize("condition", ["{a} >= 4", "{a} > {b}", "{b} <= {a}", "{a} < {n}", "{n} <= {a}"])
def test_an_imported_condition_keeps_its_meaning_for_a_missing_option(survey_core, condition):
    choices = [{"value": n, "text": "Prefer not to say" if n == 5 else f"Band {n}"} for n in range(1, 6)]
    elements = [{"type": "radiogroup", "name": name, "choices": choices} for name in "ab"]
    elements += [{"type": "text", "inputType": "number", "name": "n", "min": 0, "max": 9}]
    elements += [{"type": "comment", "name": "why", "visibleIf": condition}]
    read = read_questionnaire(json.dumps({"elements": elements}).encode(), "survey.json")
    people = [{"a": a, "b": b, "n": n} for a in range(1, 6) for b in range(1, 6) for n in (2, 7)]
    theirs = survey_core("(core, d) => d.people.map((p) => new core.ConditionRunner(d.text).runValues(p))",
                         {"people": people, "text": condition})  # fmt: skip
    assert read.questions[0]["options"][4]["missing"]
    ours = parse(read.questions[3]["ask_if"])
    marked = [{name: OffScale(5) if value == 5 else value for name, value in each.items()} for each in people]
    assert [ours.holds(person.get) for person in marked] == theirs
