"""What platforms and programs send for an attribute that has no value."""

from collections.abc import Collection

from fieldwise.values import as_number

# This is how R, SPSS and spreadsheets write a blank.
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "#null!", ".")
UNANSWERED = -99  # Qualtrics, among others, can write this for a question that was seen and not answered.
MISSING_CODES = (-1, -7, -8, -9, -66, -77, -88, -97, -98, -99, -999)


def is_unresolved(text: str) -> bool:
    """Whether this is piped text that the platform did not fill in."""
    return "${" in text or "{{%" in text


def among(values: Collection[str]) -> set[str]:
    """The placeholders among a variable's values, if the rest are numbers. Beside words, NA may be a place."""
    blank = {value for value in values if value.casefold() in NO_VALUE}
    numbers = {value: as_number(value) for value in values if value not in blank}
    if not numbers or None in numbers.values():
        return set()
    if any(number and number < 0 and number not in MISSING_CODES for number in numbers.values()):
        return blank
    return blank | {value for value, number in numbers.items() if number == UNANSWERED}
