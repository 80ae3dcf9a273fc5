"""A platform's HTML, as a question's plain text and, where that would lose something, its formatted one."""

import re

from fieldwise.questionnaire import formatting
from fieldwise.questionnaire.answers import without_html
from fieldwise.readers.logic import Lost
from fieldwise.readers.questionnaires import Fields

LONGEST_TEXT = 9000  # This leaves room for a row's label.
_FORMATTED = re.compile(r"<(?!span|div|p>|br)[a-z]|" + formatting.MARKUP + "}")
_BREAK = re.compile(r"</?(?:div|p|br)>")
_EMBEDDED = re.compile(r"<(iframe|object|embed|canvas|svg|input|select|textarea)\b", re.IGNORECASE)
_PICTURE = re.compile(r"<img\b", re.IGNORECASE)


def plain(html: str) -> str:
    return without_html(html).replace(formatting.MARKUP + "}", "}")


def worded(html: str, field: str = "text") -> Fields:
    """Turn markup into a text and any `html`. This raises Lost if a respondent would miss something meant for them."""
    text = plain(html)
    if match := _EMBEDDED.search(html):
        raise Lost(f"it has an embedded <{match[1].lower()}>, which cannot be shown")
    kept = formatting.as_stored(html) if "<" in html or "}" in html or len(text) > LONGEST_TEXT else ""
    if len(_PICTURE.findall(html)) > len(re.findall(r'<img\b[^>]* src="', kept)):
        raise Lost("it has a picture with no full web address")
    lines = sum(bool(without_html(line)) for line in _BREAK.split(kept))
    is_needed = _FORMATTED.search(kept) or lines > 1 or len(text) > LONGEST_TEXT
    return {field: text[:LONGEST_TEXT]} | ({"html": kept} if is_needed else {})
