import csv
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldwise.errors import FieldwiseError, Invalid, TooLarge
from fieldwise.imports import attributes
from fieldwise.spreadsheets import reading
from fieldwise.spreadsheets.numbers import NumberColumn


def read(data, encoding=None):
    return reading.read(
        reading.File(data if isinstance(data, bytes) else data.encode(), encoding=encoding),
        reading.has_column("respondent_id"),
        "ids",
    )


def workbook(rows, **cells):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = "Notes"
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for name, value in cells.items():
        sheet[name] = value
    book.save(file)
    return file.getvalue()


cells = st.text('ab1 ,;|"\n\té€', min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(max_examples=300)
@given(
    st.lists(st.lists(cells, min_size=2, max_size=2), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([[], [["Wave 2, final; do not edit"], []], [["", ""]]]),
)
def test_a_table_reads_the_same_however_it_was_saved(rows, delimiter, encoding, ending, above):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(
        [*above, ["Respondent ID", "a"], *rows, ["", ""]]
    )
    named = encoding if encoding == "cp1252" else None  # a code page is told by its language, and this text has none
    assert [cells for _, cells in read(text.getvalue().encode(encoding), named).rows] == rows


@settings(max_examples=300)
@given(
    st.sampled_from([b"respondent_id,a\n", b"PK\x03\x04", b"\xff\xfe", workbook([["respondent_id"]])[:-30]]),
    st.binary(max_size=40),
)
def test_any_bytes_are_read_or_refused(start, rest):
    try:
        table = read(start + rest)
    except FieldwiseError as error:
        assert error.detail.startswith("file")
    else:
        assert all(len(cells) == len(table.header) for _, cells in table.rows)


def test_a_workbooks_numbers_and_row_numbers():
    assert read(workbook([["Title"], [], ["respondent_id", "a"], [17, 2.5], ["007", None]])).rows == [
        (4, ["17", "2.5"]),
        (5, ["007", ""]),
    ]


def test_a_far_off_cell_is_refused_before_it_is_loaded():
    with pytest.raises(TooLarge, match="stray cells"):
        read(workbook([["respondent_id"]], XFD1048576=1))


def test_one_column_is_not_split():
    assert read("respondent_id\nanna\nnan a").rows == [(2, ["anna"]), (3, ["nan a"])]


def test_an_unclosed_quotation_does_not_swallow_rows():
    with pytest.raises(Invalid, match=r"row 2.*quotation"):
        read('respondent_id,a\n1,"x\n2,y\n')


@pytest.mark.parametrize(
    ("delimiter", "column", "numbers"),
    [
        (";", ["1,5", "1,234", "1.234,5", "2.000"], [1.5, 1.234, 1234.5, 2000]),
        ("\t", ["1.5", "1,234", "1,234.5", "−2", "NA", "1e3"], [1.5, 1234, 1234.5, -2, None, 1000]),
        ("\t", ["1.234"], [1.234]),
        (";", ["0,125"], [0.125]),
        (";", ["1.234", "7"], "decimals or thousands"),
        ("\t", ["1,234"], "decimals or thousands"),
        (";", ["1,2,3"], "not a number"),
        (";", ["inf"], "not a number"),
    ],
)
def test_decimal_marks_are_settled_by_the_column_or_refused(delimiter, column, numbers):
    table = read(f"respondent_id{delimiter}a\n" + "".join(f"r{delimiter}{cell}\n" for cell in column))
    reader = NumberColumn(table, 1)
    if isinstance(numbers, str):
        with pytest.raises(Invalid, match=f"row 2, column 'a'.*{numbers}"):
            reader.read(2, column[0])
    else:
        assert [reader.read(row, cells[1]) for row, cells in table.rows] == numbers


def test_names_that_differ_only_in_their_marks_are_kept_apart():
    assert read("respondent_id,Q11,q2_1,Home Region\n").columns(["Q1_1", "Q2_1", "home_region"]) == {
        "Q2_1": 2,
        "home_region": 3,
    }


def test_fences_are_dropped_totals_are_refused_and_whole_numbers_lose_their_point():
    def table(text):
        return reading.read(reading.File(text.encode()), reading.has_column("id"), "an id")

    found = table("```csv\nid;age\na;34,0\nb;34.5\n```\n")
    assert [(cells[0], attributes.read_column(found, 1)[cells[1]]) for _, cells in found.rows] == [
        ("a", "34"),
        ("b", "34.5"),
    ]
    with pytest.raises(Invalid, match=r"row 4.*totals"):
        table("id,age\na,30\nb,40\nTotal,70\n")
    assert len(table("id,text\na,Rent?\ntotal,In all?\n").rows) == 2
