import csv
import io
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldwise.errors import Invalid
from fieldwise.readers.formats import read_questionnaire
from fieldwise.spreadsheets.numbers import Numbers, Unclear
from tests.support.qualtrics import export
from tests.support.studies import estimate_of, exported, numeric, refused, scale, send

numbers = st.builds(
    lambda whole, places: Decimal(whole).scaleb(-places),
    st.integers(-(10**9), 10**9) | st.integers(-2000, 2000),
    st.integers(0, 5),
)
FORMS = [(".", ""), (".", ","), (".", " "), (".", "'"), (",", ""), (",", "."), (",", "\xa0"), (",", "\u202f")]


def written(number, decimal, thousands, minus="-"):
    return f"{number:,f}".translate(str.maketrans({".": decimal, ",": thousands, "-": minus}))


@settings(max_examples=1500)
@given(
    st.lists(numbers, min_size=1, max_size=4), st.sampled_from(FORMS), st.sampled_from("-−"), st.sampled_from(",;\t")
)
def test_a_number_in_any_usual_form_reads_back_as_itself_or_is_refused(column, form, minus, delimiter):
    cells = [written(number, *form, minus) for number in column]
    settled = Numbers([*cells, written(Decimal("0.5"), *form)], delimiter)
    assert [settled.parse(cell) for cell in cells] == [float(number) for number in column]
    if form == (",", ".") and delimiter != ";":
        return  # on its own, outside a semicolon file, 1.234 has decimals
    for number, cell in zip(column, cells, strict=True):
        try:
            assert Numbers(cells, delimiter).parse(cell) == float(number)
        except Unclear:
            assert abs(number) >= 1
            assert cell[-4] in ".,"


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        (".5", 0.5),
        ("5.", 5),
        ("+5", 5),
        ("1,5E-3", 0.0015),
        ("1,25,000", 125000),
        ("007", 7),
        ("1,2,3", None),
        (".", None),
        ("1,234 567", None),
        ("e5", None),
    ],
)
def test_odd_forms(cell, number):
    assert Numbers([cell], ",").parse(cell) == number


def test_a_workbooks_own_number_is_never_taken_for_thousands():
    with pytest.raises(Unclear):
        Numbers(["1.234", "2,5"], None).parse("1.234")


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), ("\t", "."), (";", ","), (";", "."), (",", ",")])
def test_three_decimals_in_every_place_that_takes_a_number(local, delimiter, mark):
    def table(*rows):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([cell.replace(".", mark) for cell in row] for row in rows)
        return text.getvalue().encode()

    rows = ["id", "text", "min", "max", "cost", "weight"], ["q", "How far?", "-0.125", "0.875", "0.375", "0.625"]
    (question,) = read_questionnaire(table(*rows), "file").questions
    assert [question[name] for name in rows[0][2:]] == [-0.125, 0.875, 0.375, 0.625]
    study = local.create(question, attributes=["dose"], model="supplied")
    send(study, table(["id", "respondent_weight", "dose", "q"], ["r", "0.875", "0.275", "0.125"]))
    send(study, table(["id", "q"], ["r", "0.625"]), "/predictions")
    assert list(exported(study, "answers-wide")[0].values()) == ["r", "0.875", "0.275", "0.125", "1", "1"]
    assert exported(study, "predictions")[0]["value"] == "0.625"


def test_numbers_among_a_spreadsheets_options():
    def values(listed):
        (question,) = read_questionnaire(f"id;text;options\na;How many?;{listed}".encode(), "file").questions
        return [option["value"] for option in question["options"]]

    assert values("0,5|1|1,5") == values("0,5=Half|1=One|1,5=More") == [0.5, 1, 1.5]
    with pytest.raises(Invalid, match=r"row 2.*decimals or thousands"):
        values("1=Few|1,000=Many")


def test_thousands_in_an_answer_or_an_attribute(local):
    study = local.create(numeric("q", 0, 10**7), attributes=["income", "zip", "brands"])
    send(study, 'id,income,zip,brands,q\na,"52,000.50",01234,"1,3","1,250.75"\nb,"1,000",90210,2,"2,000"')
    rows = [list(row.values())[2:-1] for row in exported(study, "answers-wide")]
    assert rows == [["52000.5", "01234", "1,3", "1250.75", "1"], ["1000", "90210", "2", "2000", "1"]]
    assert "decimals or thousands" in refused(422, send, study, 'id,q\nc,"1,250"\nd,7')


def test_long_ids_in_a_workbook(local):
    def workbook(person):
        book, file = openpyxl.Workbook(), io.BytesIO()
        book.active.append(["id", "a"])
        book.active.append([person, 1])
        book.save(file)
        return file.getvalue()

    study = local.create(scale("a"))
    send(study, workbook(1234567890123456))
    assert exported(study, "answers-wide")[0]["respondent_id"] == "1234567890123456"
    for route in ("/responses/import", "/pool"):
        for person in (9876543210987654, 123456789012345678):
            assert "rounded this id" in refused(422, send, study, workbook(person), route)


@pytest.mark.parametrize(
    ("column", "stored"),
    [
        (["20", "NA", "-99", "-99.0", "."], ["20", "", "", "", ""]),
        (["North", "NA", "-99"], ["North", "", ""]),
        (["EU", "NA", "APAC"], ["EU", "NA", "APAC"]),
        (["F", "M", "NA"], ["F", "M", ""]),
    ],
)
def test_blanks_in_an_attribute_are_blank_and_reported(local, column, stored):
    study = local.create(scale("a"), attributes=["x"])
    report = send(study, "id,x,a\n" + "".join(f"r{n},{cell},1\n" for n, cell in enumerate(column)))
    assert [row["x"] for row in exported(study, "answers-wide")] == stored
    assert any("read as blank" in note for note in report["notes"]) == ("" in stored)


def test_minus_99_is_blank_where_the_file_shows_it_and_is_otherwise_asked_about(local):
    study = local.create(numeric("x", -100, 100), scale("a"), attributes=["longitude"])

    def file(other):
        return export([("x", "QID1"), ("a", "QID2")], [[0, "R_1", 10, 1], [0, "R_2", -99, 2], [0, "R_3", 20, other]])

    assert "row 5, column 'x': -99 could be" in refused(422, send, study, file(3))
    assert "minus_99" in refused(422, send, study, "id,longitude,a\nr,-99,1\ns,-73.5,1")
    assert "In 'x', -99 was read as blank, which replaces nothing." in send(study, file(-99))["notes"]
    assert (estimate_of(study, "x")["n"], estimate_of(study, "x")["estimate"]) == (2, 15)
    send(study, file(3), minus_99="number")
    assert estimate_of(study, "x")["estimate"] == pytest.approx(-23)
