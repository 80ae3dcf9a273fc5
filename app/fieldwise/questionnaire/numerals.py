"""Numbers as respondents type them, in the language of their page."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from babel import Locale, UnknownLocaleError, numbers

# Arabic's own marks mean the same in every language that uses them, so they are kept apart from the point and comma.
_ARABIC_DECIMAL = "٫"
_ARABIC_THOUSANDS = "٬"
_ALIKE = str.maketrans("−–’،", "--',")


@dataclass(frozen=True)
class Numerals:
    """A language's decimal and thousands marks. Both are empty for a language that we do not know."""

    decimal: str
    thousands: str

    def read(self, typed: str) -> float | None:
        """Read a typed number, or return None if it is no number or could mean two. The question's range has no say."""
        text = _plain(typed)
        sign = -1 if text.startswith("-") else 1
        text = text[1:].lstrip() if text.startswith(("-", "+")) else text
        match = _form(self.decimal, self.thousands).fullmatch(text) or _WITH_EITHER_MARK.fullmatch(text)
        if not match:
            return None
        whole = re.sub(r"\D", "", match["whole"])
        return sign * float(f"0{whole}.{match['fraction'] or 0}") + 0.0

    def write(self, number: float) -> str:
        """Write a number without thousands marks, so that `read` takes it back if the language is known."""
        return np.format_float_positional(float(number), trim="-").replace(".", self.decimal or ".")


# A phone's keys may offer only the mark of another language. It is taken where no language reads it as thousands.
_WITH_EITHER_MARK = re.compile(r"(?P<whole>0?(?=[.,]\d+$)|\d+(?=[.,]\d{1,2}$))[.,](?P<fraction>\d+)", re.ASCII)


@lru_cache
def _form(decimal: str, thousands: str) -> re.Pattern[str]:
    """Thousands are grouped in threes or, as in India, in twos and then a three. A space can always part them."""
    mark = f"(?P<mark>[{thousands} '{_ARABIC_THOUSANDS}])"
    grouped = rf"[1-9]\d{{0,2}}{mark}(\d{{3}}((?P=mark)\d{{3}})*|(\d\d(?P=mark))+\d{{3}})"
    return re.compile(rf"(?=\D?\d)(?P<whole>\d*|{grouped})([{decimal}{_ARABIC_DECIMAL}](?P<fraction>\d*))?", re.ASCII)


def _plain(typed: str) -> str:
    """Write any script's digits as 0 to 9, and drop the invisible marks that right-to-left keyboards add."""
    letters = (letter for letter in typed if unicodedata.category(letter) != "Cf")
    # Only decimal digits are converted, so that 5² does not become 52.
    return "".join(map(_plain_letter, letters)).translate(_ALIKE).strip()


def _plain_letter(letter: str) -> str:
    if letter.isdecimal():
        return str(unicodedata.decimal(letter))
    return letter if letter.isnumeric() else unicodedata.normalize("NFKC", letter)


@lru_cache(maxsize=256)
def of(language: str) -> Numerals:
    """Return a language's numerals. An unknown region, as in de-XX, falls back to its language."""
    try:
        locale = Locale.parse(language, sep="-")
    except (UnknownLocaleError, ValueError):
        return of(language.rpartition("-")[0]) if "-" in language else Numerals("", "")
    return Numerals(numbers.get_decimal_symbol(locale), _plain(numbers.get_group_symbol(locale)))
