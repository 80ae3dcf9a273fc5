"""A part of a questionnaire that cannot be read costs that part only, and a format that is not read is named."""

import io
import json
import random

import openpyxl
import pytest

from fieldwise.readers.formats import read_questionnaire
from fieldwise.studies import logic_checks
from fieldwise.studies.definitions import Definition
from fieldwise.studies.layout import Layout
from tests.support.brands import read
from tests.support.qualtrics import MATRIX, block, choice, picked, sets, survey
from tests.support.studies import refused

ODD = [None, "", "None", "x", "{x}", "\0", 0, -1, 1e300, True, [], [None], ["x"], {}, {"0": 1}, {"x": {"y": []}}]
SKIP = [{"ChoiceLocator": "q://QID2/SelectableChoice/2", "Condition": "Selected", "SkipToDestination": "ENDOFBLOCK"}]
LOOP = {"Looping": "Static", "LoopingOptions": {"Static": {"1": {"1": "Ann"}, "2": {"1": "Bo"}}}}
QUALTRICS = survey(
    [
        block("Sound"),
        sets(plan="tax"),
        {"Type": "BlockRandomizer", "FlowID": "FL_2", "SubSet": 1, "Flow": [block("A"), block("B")]},
        {"Type": "Branch", "BranchLogic": picked(2, 3), "Flow": [{"Type": "EndSurvey", "Options": {"Advanced": 1}}]},
    ],
    {"B": LOOP},
    Sound=[choice(1)],
    A=[choice(2, SkipLogic=SKIP, Validation={"Settings": {"ForceResponse": "ON"}}), MATRIX],
    B=[choice(3, "${lm://Field/1} ${e://Field/plan}", DisplayLogic=picked(1, 1), Randomization={"Type": "All"})],
)
SURVEYJS = {
    "pages": [
        {"name": "Sound", "elements": [{"type": "rating", "name": "Q1"}]},
        {
            "name": "Rest",
            "visibleIf": "{Q1} > 1",
            "elements": [
                {"type": "checkbox", "name": "a", "choices": ["x", {"value": "y", "text": {"de": "Y"}}], "hasOther": 1},
                {"type": "dropdown", "name": "b", "choicesFromQuestion": "a", "choicesMin": 1, "choicesMax": 3},
                {"type": "matrix", "name": "c", "columns": [1, 2], "rows": ["r"], "cells": {"r": {"1": "One"}}},
                {"type": "panel", "name": "d", "elements": [{"type": "rating", "name": "e", "rateCount": 3}]},
                {"type": "multipletext", "name": "f", "items": [{"name": "g", "validators": [{"type": "numeric"}]}]},
                {"type": "matrixdynamic", "name": "h", "columns": [{"name": "i"}], "rowCount": 1, "maxRowCount": 2},
            ],
        },
    ],
    "triggers": [{"type": "skip", "expression": "{Q1} = 2", "gotoName": "c"}],
    "calculatedValues": [{"name": "sum", "expression": "1"}],
}


def places_in(part):
    """Every member of every list and object, as its holder and its key."""
    keys = part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ()
    return [place for key in keys for place in [(part, key), *places_in(part[key])]]


def qualtrics_places(file):
    blocks, flow, _, *questions = (element["Payload"] for element in file["SurveyElements"])
    return (
        places_in(blocks[1])
        + places_in(blocks[2])
        + [p for part in (*flow["Flow"][1:], *questions) for p in places_in(part)]
    )


def surveyjs_places(file):
    return [(file, "triggers"), (file, "calculatedValues"), (file["pages"], 1)] + [
        place for part in (file["pages"][1], file["triggers"], file["calculatedValues"]) for place in places_in(part)
    ]


@pytest.mark.parametrize(
    ("content", "places_of"),
    [(QUALTRICS, qualtrics_places), (json.dumps(SURVEYJS), surveyjs_places)],
    ids=["qsf", "js"],
)
def test_any_one_odd_value_leaves_the_sound_question_and_a_study_that_can_be_created(content, places_of):
    rng = random.Random(0)
    for number in range(len(places_of(json.loads(content)))):
        for odd in rng.sample(ODD, 2):
            file = json.loads(content)
            holder, key = places_of(file)[number]
            holder[key] = odd
            found = read_questionnaire(json.dumps(file).encode(), "file")
            assert found.questions[0]["id"] == "Q1", (key, odd)
            logic_checks.check(Layout(Definition.model_validate({"id": "s", "budget": 1} | found.definition)))


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b'"Variable / Field Name","Form Name","Field Type","Field Label"\nage,intake,text,"Age, in years"', "REDCap"),
        (workbook(["type", "name", "label::English"], ["integer", "age", "Age"]), "XLSForm"),
        (b'<?xml version="1.0"?>\n<document><LimeSurveyDocType>Survey</LimeSurveyDocType></document>', "LimeSurvey"),
        (b"id\trelated_id\tclass\ttype/scale\tname\ttext\n1\t\tQ\tL\tage\tAge", "LimeSurvey"),
        (bytes(40) + b"ASCII SPSS PORT FILE", "SPSS"),
    ],
    ids=["redcap", "xlsform", "lss", "limesurvey tsv", "portable spss"],
)
def test_a_format_that_is_not_read_is_named(local, content, name):
    detail = refused(422, read, local, content, "file")
    assert (name in detail, "not read" in detail) == (True, True)
