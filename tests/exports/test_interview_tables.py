import pytest

from fieldwise.errors import Invalid
from fieldwise.readers.formats import read_questionnaire
from tests.support.interviews import tracker
from tests.support.studies import refused, scale, send

HEADER = "id,module,core,ask_if,screen_out_if,options\n"


def read(rows):
    return read_questionnaire((HEADER + rows).encode(), "q.csv")


def test_a_modules_settings_may_be_on_any_row_and_a_lone_question_becomes_a_module():
    found = read("a,s,,,{a} = 1,No|Yes\nb,s,x,,,No|Yes\nc,,,{region} = ‘North’,,No|Yes\nd,,,,,No|Yes")
    assert found.modules == [{"id": "s", "core": True}, {"id": "c", "ask_if": "{region} = 'North'"}]
    assert (found.screen_out_if, found.unit, [note["id"] for note in found.notes]) == (
        ["{a} = 1"],
        "module",
        ["region"],
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,s,yes,,,No|Yes\nb,s,no,,,No|Yes", "row 3, column 'core': it differs"),
        ("a,s,yes,,,No|Yes\nb,S,,,,No|Yes", "look like one"),
        ("a,s,,a = 1,,No|Yes", "row 2, column 'ask_if'"),
    ],
)
def test_logic_that_is_unclear_is_refused(rows, message):
    with pytest.raises(Invalid, match=message):
        read(rows)


def test_an_unreadable_ending_stops_only_an_interviews_import(local):
    assert send(local.create(scale("a")), b"id,a,Finished\n1,2,Monday")["ignored_columns"] == ["Finished"]
    assert "write 1 or 0" in refused(422, send, tracker(local), b"id,age,Finished\n1,30,Monday")
