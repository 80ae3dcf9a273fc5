"""Templates in Markdown, in which whatever is filled in stays text."""

import re
from typing import Any

import jinja2

from fieldwise.values import as_text

_MARKUP = re.compile(r"([\\`*_\[\]<>|#&~!])")


def _as_text(value: Any) -> str:
    """Put a value on one line, with no markup."""
    return _MARKUP.sub(r"\\\1", re.sub(r"\s+", " ", value if isinstance(value, str) else str(as_text(value))))


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("fieldwise.reports", ""),
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
templates.filters["count"] = "{:,}".format
templates.filters["respondents"] = lambda count: "1 respondent" if count == 1 else f"{count:,} respondents"
