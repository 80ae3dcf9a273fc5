import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldwise.errors import FieldwiseError, Invalid
from fieldwise.readers.formats import read_questionnaire
from tests.support.qualtrics import CHOICE, MATRIX, qsf
from tests.support.studies import ask, estimate_of


def read(content):
    return read_questionnaire((content if isinstance(content, str) else json.dumps(content)).encode(), "file")


def options(question):
    return [
        (each["value"], each.get("label"), *["missing"] * each.get("missing", False)) for each in question["options"]
    ]


SURVEY_JS = {
    "pages": [
        {
            "name": "one",
            "elements": [
                {
                    "type": "radiogroup",
                    "name": "mode",
                    "title": {"default": "How?"},
                    "choices": ["bus", {"value": "item2", "text": "Tram"}],
                },
                {
                    "type": "panel",
                    "name": "p",
                    "elements": [{"type": "rating", "name": "nps", "rateMin": 0, "rateMax": 10}],
                },
                {"type": "boolean", "name": "car"},
                {"type": "matrix", "name": "rate", "rows": ["clean"], "columns": [1, 2, 3]},
                {"type": "text", "name": "trips", "inputType": "number", "min": 0, "max": 50},
                {"type": "checkbox", "name": "many", "choices": [1, 2]},
            ],
        }
    ]
}


def test_a_qsf_gives_export_names_recodes_and_what_was_skipped():
    nps = CHOICE | {
        "QuestionID": "QID2",
        "Selector": "NPS",
        "Choices": [{"Display": str(n)} for n in range(11)],
        "ChoiceOrder": [],
        "RecodeValues": [],
    }
    many = CHOICE | {"QuestionID": "QID3", "DataExportTag": "Q3", "Selector": "MAVR"}
    found = read(qsf(CHOICE, MATRIX, nps, many, trash=[CHOICE | {"QuestionID": "QID9", "DataExportTag": "Q9"}]))
    assert [(q["id"], q["import_id"], q["text"]) for q in found.questions] == [
        ("Q1", "QID1", "Fares are fair"),
        ("Q13_1", "QID20_2", "Rate Trams"),
        ("Q13_2", "QID20_7", "Rate Buses"),
        ("Q1_QID2", "QID2", "Fares are fair"),
        ("Q3", "QID3", "Fares are fair"),
    ]
    assert options(found.questions[0]) == [(1, "No"), (2, "Yes"), (-1, "Never tried", "missing")]
    assert options(found.questions[3]) == [(n, str(n)) for n in range(11)]
    assert found.skipped == [{"id": "Q9", "reason": "it is in the trash"}]


@pytest.mark.parametrize(
    ("listed", "missing"),
    [
        ("Yes|No|Don’t know/Can't choose", [3]),
        ("Agree|Not sure|Disagree", []),
        ("-2=Bad|-1=Poor|1=Fair|2=Good", []),
        ("2=Good|1=Fair|0=Middling|-1=Poor", []),
        ("0=No|1=Yes|-1=N/A", [-1]),
        ("1=No|2=Yes|99=Prefer not to say", [99]),
        ("I know him|I don't know him|He is my brother", []),
    ],
)
def test_only_options_outside_the_scale_are_marked_missing(listed, missing):
    (question,) = read(f"id,text,options\na,Why?,{listed}").questions
    assert [each["value"] for each in question["options"] if each.get("missing")] == missing


def test_surveyjs_answers_are_taken_as_surveyjs_sends_them(local):
    found = read(SURVEY_JS)
    study = local.create(*found.questions, unit="module")
    ask(study, "r", {"mode": "item2", "nps": 0, "car": True, "rate.clean": 3, "trips": 7, "many": [2]}.get)
    assert [row["estimate"] for row in study.estimates()] == [2, 0, 1, 3, 7, 0, 1]


@pytest.mark.parametrize(
    "table",
    [
        'id,text,options,cost\na,Why?,"No, Yes",0.5',
        "Transit survey\n\nID;Question;Choices;Cost\na;Why?;1 = No | 2 = Yes;0,5",
        "id,text,Option 1,Option 2,Option 3,cost\na,Why?,No,Yes,,.5",
        "id\ttext\tvalue\tlabel\tcost\na\tWhy?\t1\tNo\t0.5\n\t\t2\tYes",
    ],
)
def test_spreadsheet_layouts_read_alike(table):
    assert read(table).questions == [
        {"id": "a", "text": "Why?", "cost": 0.5, "options": [{"value": 1, "label": "No"}, {"value": 2, "label": "Yes"}]}
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('b,Why?,"Yes, often, No"', "which commas"),
        ("a,Why?,No|Yes", "used twice"),
        ("b,Why?,1=No|Yes", "every option"),
        ("b,Why?,Yes", "two options"),
    ],
)
def test_a_doubtful_row_is_named(row, cause):
    with pytest.raises(Invalid, match=f"row 3.*{cause}"):
        read(f"id,text,options\na,How?,No|Yes\n{row}")


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=400)
@given(st.sampled_from([qsf(CHOICE, MATRIX), SURVEY_JS]), st.data())
def test_a_damaged_survey_file_is_read_or_refused(survey, data):
    survey = node = json.loads(json.dumps(survey))
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list)) or data.draw(st.integers(0, 9)) == 9:
            break
        node = node[key]
    node[key] = data.draw(junk)
    try:
        assert all(question["id"] for question in read(survey).questions)
    except FieldwiseError as error:
        assert error.status in (413, 422)


@pytest.mark.parametrize(
    ("name", "count"), [("minimalism", 16), ("redistribution", 28), ("no_basis", 9), ("better_sample", 4)]
)
def test_real_qualtrics_files(shared, local, name, count):
    with (shared / f"samples/{name}.qsf").open("rb") as file:
        found = local.client.send("POST", "/v1/questionnaires", files={"file": file}).json()
    assert len(found["questions"]) >= count
    study, export = local.create(*found["questions"], budget=0), shared / f"samples/{name}.csv"
    if not export.exists():
        return
    study.upload("/responses/import", export, id_column="TWIN_ID")
    header, _, import_ids, *rows = csv.reader(export.open(encoding="utf-8-sig", newline=""))
    asked = [place for place, each in enumerate(import_ids) if "QID" in each and "_DO" not in each]
    assert len(asked) == count
    for place in asked:
        (question,) = (each for each in found["questions"] if each["id"] == header[place])
        dont_know = [each["value"] for each in question.get("options", []) if "t know" in each["label"]]
        values = [float(row[place]) for row in rows if row[place] and float(row[place]) not in dont_know]
        row = estimate_of(study, header[place])
        assert (row["n"], row["human_mean"]) == (len(values), pytest.approx(np.mean(values)))
