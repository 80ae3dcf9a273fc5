import pytest

from fieldwise.analysis.bases import in_words
from fieldwise.questionnaire.conditions import parse, text_of
from fieldwise.studies.definitions import Definition
from fieldwise.studies.study import Study
from tests.support.studies import scale

STUDY = Study(Definition(id="s", budget=1, attributes=["age", "zip"], questions=[scale("a", 3, text="Tea?")]))


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("{a} = 2", "“Tea?” is “Level 2”"),
        ("{a} anyof [1, 3] && {age} >= 18", "“Tea?” is any of “Level 1”, “Level 3” and age is at least 18"),
        ("!({a} empty)", "not (“Tea?” is blank)"),
        ("{age} < 30 or {age} > 60 and {a} <> 1", "age is under 30 or (age is over 60 and “Tea?” is not “Level 1”)"),
        ("{zip} = '02134'", "zip is '02134'"),
        ("{zip} anyof ['a, b', 'c']", "zip is any of 'a, b', 'c'"),
        ("18 <= {age}", "18 <= {age}"),
    ],
)
def test_a_condition_is_put_into_words_and_can_be_written_out_again(condition, words):
    assert in_words(STUDY, condition) == words
    assert parse(text_of(parse(condition).root)).root == parse(condition).root
