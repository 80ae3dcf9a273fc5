import json

import pytest

from fieldwise.readers.formats import read_questionnaire
from tests.support.qualtrics import CHOICE, displays, export, qsf
from tests.support.studies import estimate_of, exported, refused, scale, send


def read(content):
    return read_questionnaire((content if isinstance(content, str) else json.dumps(content)).encode(), "file")


def scale_of(question):
    """Missing values are in brackets."""
    return " ".join(("({:g})" if o.get("missing") else "{:g}").format(o["value"]) for o in question["options"])


@pytest.mark.parametrize(
    ("listed", "values"),
    [
        ("0|1|2|3|Don't know", "0 1 2 3 (4)"),
        ("Prefer not to say|0|1|2", "(3) 0 1 2"),
        ("0|1|2|3+", "0 1 2 3"),
        ("0|1|2|5 or more", "0 1 2 5"),
        ("0 - Not at all|1|2|3 - Very|99 - Don't know", "0 1 2 3 (99)"),
        ("None|1|2|More than 2", "0 1 2 3"),
        ("5 (best)|4|Neutral|2|1 (worst)", "5 4 3 2 1"),
        ("0 cars|1 car|2 cars", "0 1 2"),
        ("-1 Against|0|+1 For", "-1 0 1"),
        ("1 day|2 weeks|6 months", "1 2 3"),
        ("Under 18|18-34|35+", "1 2 3"),
        ("1=Low|2=Mid|4=High|3=Don't know", "1 2 4 (3)"),
        ("3=Not applicable|1=Low|2=Mid|4=High", "(3) 1 2 4"),
        ("1=Agree|2=Not sure|3=Disagree|4=Refused", "1 2 3 (4)"),
        ("1=Ano|2=Ne|99=Netuším", "1 2 (99)"),
        ("1=Az|2=Orta|3=Çok|98=Fikrim yok|99=Cevap yok", "1 2 3 (98) (99)"),
        ("1=Kyllä|2=Ehkä|3=Ei|8=EOS|9=Tyhjä", "1 2 3 (8) (9)"),
        ("-1=Ingen|1=Lav|2=Mellem|3=Høj", "(-1) 1 2 3"),
        ("1=Ja|2=Nein|3=Weiß nicht", "1 2 (3)"),
        ("1=a|2=b|3=c|4=d|5=e|6=f|7=g|8=h|9=i", "1 2 3 4 5 6 7 8 9"),
        ("1=a|2=b|3=c|4=d|5=e|6=f|7=g|9=i", "1 2 3 4 5 6 7 (9)"),
        ("0=Never|1=Once|2=Twice|7=Daily", "0 1 2 7"),
        ("1=1|2=2|3=3|9=9 or more", "1 2 3 9"),
        ("-1=Against|0=Neither|1=For", "-1 0 1"),
        ("-3=a|-2=b|-1=c|1=d|2=e|3=f", "-3 -2 -1 1 2 3"),
        ("-3=a|-1=b|1=c|3=d", "-3 -1 1 3"),
        ("-2=a|-1=b|1=c|2=d|99=x", "-2 -1 1 2 (99)"),
        ("1=Low|5=Mid|9=High", "1 5 9"),
    ],
)
def test_the_values_of_a_list_of_options(listed, values):
    found = read(f"id,text,options\na,How many?,{listed}")
    assert scale_of(found.questions[0]) == values
    assert any("marked as missing" in each["note"] for each in found.notes) == ("(" in values)


def test_a_column_that_is_not_read_is_named():
    assert [each["id"] for each in read("id,text,options,wieght\na,Why?,No|Yes,2").notes] == ["wieght"]


UNEVEN = CHOICE | {"Choices": displays(_7="Bad", _1="Fair", _2="Good"), "ChoiceOrder": [7, 1, 2], "RecodeValues": {}}


@pytest.mark.parametrize(
    ("cells", "params"),
    [
        (["Bad", "Fair", "Good"], {}),
        ([7, 1, 2], {}),
        ([7, 1, 2], {"answer_format": "value"}),
        (["low", "Fair", "Good"], {}),
    ],
)
def test_choice_ids_are_codes_in_an_export_and_our_own_export_reads_back(local, cells, params):
    found = read(qsf(UNEVEN | {"VariableNaming": {"7": "low"}}))
    assert [(o["value"], o["code"]) for o in found.questions[0]["options"]] == [(1, "7"), (2, "1"), (3, "2")]
    study, copy = local.create(*found.questions), local.create(*found.questions)
    send(study, export([("Q1", "QID1")], [[0, f"R_{n}", cell] for n, cell in enumerate(cells)]), **params)
    assert [row["Q1"] for row in exported(study, "answers-wide")] == ["1", "2", "3"]
    study.exclude(["R_2"], "so that every cell left could be a code")
    send(copy, local.client.send("GET", f"{study.path}/exports/answers-wide.csv").content)
    assert exported(copy, "answers-wide") == exported(study, "answers-wide")
    assert "value, code or label" in refused(422, send, copy, "id,Q1\nx,1\ny,2")
    codebook = local.client.send("GET", f"{study.path}/exports/codebook.csv").content
    assert [o["code"] for o in read_questionnaire(codebook, "codebook").questions[0]["options"]] == ["7", "1", "2"]


@pytest.mark.parametrize(
    ("answer", "answer_format", "label"),
    [("2", "value", "Good"), ("2", "auto", "Good"), ("2", "code", "Good"), (2, "value", "Fair"), (2, "auto", None)],
)
def test_qualtrics_pipes_its_ids_as_text_and_a_program_sends_values_as_numbers(local, answer, answer_format, label):
    study = local.create(*read(qsf(UNEVEN)).questions)
    study.next_assignment("r")
    if label:
        study.respond("r", {"Q1": answer}, answer_format=answer_format)
    else:
        refused(422, study.respond, "r", {"Q1": answer})
    assert [row["label"] for row in exported(study, "answers-long")] == [label] * bool(label)


def test_a_qsf_whose_labels_are_numbers_keeps_their_scale():
    choices = displays(_1="0 - Never", _2="1", _3="2 - Always")
    assert scale_of(read(qsf(UNEVEN | {"Choices": choices, "ChoiceOrder": [1, 2, 3]})).questions[0]) == "0 1 2"


ELEMENTS = [
    {"type": "rating", "rateMin": 0, "rateMax": 1, "rateStep": 0.1},
    {"type": "rating", "rateCount": 11, "rateMin": 0},
    {"type": "rating", "rateCount": 3, "rateMax": 10},
    {"type": "rating", "rateCount": 4, "rateMin": 0, "rateMax": 10, "rateStep": 2},
    {"type": "rating", "rateCount": 7},
    {"type": "rating", "rateMin": "0", "rateMax": "100"},
    {"type": "rating", "rateType": "smileys", "rateMax": 15},
    {"type": "rating", "rateValues": ["1|Bad", {"value": 5, "text": "Good"}]},
    {
        "type": "radiogroup",
        "choices": [{"text": "Tea"}, "c|Coffee", {"value": "w|Water"}, {"value": "j|x", "text": "Juice"}],
    },
    {
        "type": "radiogroup",
        "choices": [1, 2],
        "showOtherItem": True,
        "otherText": "Else",
        "showNoneItem": True,
        "noneText": "Nothing",
    },
    {"type": "radiogroup", "choices": [1, 2], "hasOther": True, "showRefuseItem": True, "showDontKnowItem": True},
    {"type": "dropdown", "choices": [{"value": 0, "text": "None"}], "choicesMin": 1, "choicesMax": 4},
    {"type": "dropdown", "choicesMin": 10, "choicesMax": 30, "choicesStep": 8},
]


def test_surveyjs_options_are_those_that_survey_core_shows(survey_core):
    survey = {"elements": [element | {"name": f"q{n}"} for n, element in enumerate(ELEMENTS)]}
    shown = survey_core(
        """(Survey, survey) => new Survey.Model(survey).getAllQuestions().map(
            q => (q.visibleRateValues || q.visibleChoices).map(choice => [String(choice.value), choice.text]))""",
        survey,
    )
    ours = [[[o.get("code", str(o["value"])), o["label"]] for o in q["options"]] for q in read(survey).questions]
    assert ours == shown


@pytest.mark.parametrize(
    ("element", "values"),
    [
        ({"choices": ["0", "1", "2", "3+"]}, "0 1 2 3"),
        ({"choices": [5, 10, {"value": "dk9", "text": "Don't know"}]}, "5 10 (11)"),
        ({"choices": [{"value": "item3", "text": "Bad"}, {"value": "item1", "text": "Good"}]}, "1 2"),
        ({"choices": [1, 2, {"value": 99, "text": "Don't know"}], "showOtherItem": True}, "1 2 (99) (100)"),
    ],
)
def test_surveyjs_scales(element, values):
    assert scale_of(read({"elements": [{"type": "radiogroup", "name": "q"} | element]}).questions[0]) == values


def test_a_ratings_ends_keep_their_descriptions():
    rating = {
        "type": "rating",
        "name": "q",
        "rateMax": 3,
        "minRateDescription": "Poor",
        "maxRateDescription": {"default": "Fine"},
    }
    assert [o["label"] for o in read({"elements": [rating]}).questions[0]["options"]] == ["1 – Poor", "2", "3 – Fine"]


@pytest.mark.parametrize(
    "file",
    [
        "V1,V2,V7,a,m_1,m_2\nResponseID,ResponseSet,Status,Wording,Wording,Wording\nR_1,Default,0,2,3,4\nR_2,Default,1,5,5,5",
        "Respondent ID,Collector ID,How about a?,Rate these\n,,Response,Trams,Buses\n118,400,Level 2,Level 3,Level 4",
        "id. Response ID,a. Old wording,m[1]. Rate [Trams],m[2]. Rate [Buses]\n1,2,3,4",
        "No.,Response ID,1. How about a?,2. Rate these - Trams,2. Rate these - Buses\n1,clx1,2,3,4",
        "Email,HOW ABOUT A,Rate these [Trams],Rate these [Buses],id\nx@example.org,2,3,4,r",
    ],
    ids=["legacy Qualtrics", "SurveyMonkey", "LimeSurvey", "Formbricks", "Google Forms"],
)
def test_platforms_headers(local, file):
    study = local.create(scale("a"), scale("m_1", text="Rate these: Trams"), scale("m_2", text="Rate these: Buses"))
    send(study, file)
    assert [(row["n"], row["estimate"]) for row in study.estimates()] == [(1, 2), (1, 3), (1, 4)]


def test_a_wording_that_fits_two_questions_is_refused(local):
    study = local.create(scale("a", text="Why?"), scale("b", text="Why?"))
    assert "more than one question" in refused(422, send, study, "id,Why?\nr,1")


def test_a_file_with_no_ids(local):
    study, file = local.create(scale("a")), "Timestamp,How about a?\n9:00,1\n9:00,2"
    assert "id_prefix" in refused(422, send, study, file)
    assert [send(study, file, id_prefix="forms-")["counts"] for _ in range(2)] == [{"recorded": 2}, {"duplicate": 2}]
    assert estimate_of(study, "a")["estimate"] == 1.5


@pytest.mark.parametrize(
    ("options", "missing"),
    [
        ("Bad|Ok|Good|Don't know|Other", ["Don't know", "Other"]),
        ("Bad|Ok|Good|Don't know|Haven't used it", ["Don't know", "Haven't used it"]),
        ("Yes|No|Don't know|Refused|Not asked", ["Don't know", "Refused", "Not asked"]),
        ("Bad|Ok|Good|Don't know|zz", ["Don't know"]),
        ("Bad|Ok|Good|I'd rather not say", ["I'd rather not say"]),
        ("10|20|30|Other", ["Other"]),
        ("Tea|Coffee|Other", []),
        ("No|Not sure|Yes|Other", []),
    ],
)
def test_a_later_label_does_not_keep_a_missing_option_on_the_scale(options, missing):
    (question,) = read_questionnaire(f"id,text,options\na,t,{options}".encode(), "q.csv").questions
    assert [option["label"] for option in question["options"] if option.get("missing")] == missing


@pytest.mark.parametrize(
    "content",
    [
        "id,text,options\na,t,0%|25%|50%",
        "id,text,options\na,t,$5|$10|$20",
        '{"elements": [{"type": "radiogroup", "name": "a", "choices": ["5", "10", "20", "More"]}]}',
    ],
)
def test_amounts_that_become_positions_are_noted(content):
    assert "these are the values" in read_questionnaire(content.encode(), "q").notes[0]["note"]
