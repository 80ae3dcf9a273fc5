"""Arguments that several commands take."""

from fieldwise.errors import Invalid
from fieldwise.values import as_number


def amounts(pairs: list[str] | None) -> dict[str, float]:
    """From NAME=NUMBER."""
    found = {}
    for pair in pairs or ():
        name, _, text = pair.rpartition("=")
        number = as_number(text.strip())
        if not name or number is None:
            raise Invalid(f"{pair!r}: write it as NAME=NUMBER, such as fare=2")
        found[name.strip()] = number
    return found
