"""Formatting and pictures in a question, which pass an allow-list; and piping, which fills in {name}."""

import re
from collections.abc import Callable
from typing import Annotated

import nh3
from pydantic import AfterValidator, Field

LONGEST = 50_000
MARKUP = "_html"  # The name of an arm or a fill whose value is markup ends in this.

_TAGS = "a b strong i em u s sub sup small br p div span ul ol li h1 h2 h3 h4 blockquote hr img audio video source"
_TABLES = "table caption thead tbody tr th td"
_ATTRIBUTES = {
    "a": {"href"},
    "img": {"src", "alt", "width"},
    **{name: {"src"} for name in ("audio", "video", "source")},
    **{name: {"colspan", "rowspan"} for name in ("th", "td")},
}
_ALWAYS = {"a": {"target": "_blank"}, "audio": {"controls": ""}, "video": {"controls": ""}}
_PIPE = re.compile(r"\{([^{}]{1,200})\}")


def _cleaner(address: str) -> nh3.Cleaner:
    def keep(tag: str, attribute: str, value: str) -> str | None:
        is_address = attribute in ("src", "href")
        return value if not is_address or re.match(address, value, re.IGNORECASE) else None

    return nh3.Cleaner(
        tags={*_TAGS.split(), *_TABLES.split()},
        attributes=_ATTRIBUTES,
        attribute_filter=keep,
        set_tag_attribute_values=_ALWAYS,
        url_schemes={"https", "http", "mailto", "data"},
        clean_content_tags={"script", "style", "iframe", "title"},
    )


_ADDRESS = r"https?://|mailto:|data:image/(png|jpeg|gif|webp);"
# An address may be piped in.
_STORED = _cleaner(_ADDRESS + r"|\{")
_SHOWN = _cleaner(_ADDRESS)


def as_stored(html: str) -> str:
    return _STORED.clean(html).strip()


def as_shown(html: str) -> str:
    """Clean markup for a page, and put every heading just under the page's own."""
    return re.sub(r"<(/?)h[134]>", r"<\1h2>", _SHOWN.clean(html))


Html = Annotated[str, Field(max_length=LONGEST), AfterValidator(as_stored)]


def names_in(text: str) -> list[str]:
    return _PIPE.findall(text)


def piped(text: str, value_of: Callable[[str], str | None]) -> str:
    """Fill in the names in braces. A name with no value stays as it is, and what is put in is not read again."""
    return _PIPE.sub(lambda match: match[0] if (value := value_of(match[1])) is None else value, text)
