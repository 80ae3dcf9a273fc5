import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldwise.questionnaire import numerals

READ = {
    "en": {
        "150,000": 150000,
        "52,000": 52000,
        "1.500": 1.5,
        "1,250.75": 1250.75,
        "2,5": 2.5,
        "0,875": 0.875,
        ".5": 0.5,
    },
    "en-IN": {"1,50,000": 150000, "１２": 12, "−3": -3, " 7 ": 7, "1 500": 1500},
    "de": {"150.000": 150000, "1,500": 1.5, "1.250,75": 1250.75, "2.5": 2.5, "0.875": 0.875},
    "de-CH": {"1’500.5": 1500.5},
    "de-XX": {"1.500": 1500},
    "fr": {"1\u202f500,5": 1500.5, "1,500": 1.5},
    "es-MX": {"1,500": 1500},
    "ar": {"١٢٫٥": 12.5, "١٬٥٠٠": 1500, "\u200f٣": 3},
    "zz": {"1500": 1500, "2,5": 2.5},
}
UNCLEAR = {
    "en": ["1 5", "1,5,0", "15,00,0", "1234,567", "1.2.3", "1e3", "5²", "1/2", "10-20", "two", "-", ".", "1.250,75"],
    "fr": ["1.500"],
    "zz": ["1,500", "1.500"],
}


@pytest.mark.parametrize("language", READ)
def test_a_number_is_read_by_the_language(language):
    assert {typed: numerals.of(language).read(typed) for typed in READ[language]} == READ[language]


@pytest.mark.parametrize("language", UNCLEAR)
def test_anything_else_is_no_number(language):
    assert [typed for typed in UNCLEAR[language] if numerals.of(language).read(typed) is not None] == []


@given(st.sampled_from(["en", "de", "fr", "ar", "pt-BR"]), st.floats(-1e12, 1e12))
def test_what_a_page_shows_is_read_back(language, number):
    marks = numerals.of(language)
    assert marks.read(marks.write(number)) == number
