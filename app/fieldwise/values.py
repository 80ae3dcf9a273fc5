"""The kinds of value that come from outside: text, names, numbers and money."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from fieldwise.errors import FieldError, quoted

MILLIONTHS = 10**6  # Money is held as whole millionths, so that ten answers at 0.1 spend exactly 1.
EXACT_WHOLE = 2**53  # Up to here, a float holds every whole number.
LARGEST = 1e12
NO_MODEL = "none"  # Where only text can be sent, this stands for a model of null.
DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def require_unique(field: str, what: str, values: Iterable[Hashable]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise FieldError(field, f"{what} {quoted(value)} appears {count} times; each must be different")


def to_millionths(amount: float) -> int:
    return round(Decimal(repr(amount)) * MILLIONTHS)


def from_millionths(amount: int) -> float:
    return plain(amount / MILLIONTHS)


def plain(number: float) -> float:
    """Write 2.0 as 2, for JSON and for labels."""
    return int(number) if abs(number) <= EXACT_WHOLE and number == int(number) else number


def as_text(value: Any) -> Any:
    """Write a scalar as text, so that 34 from JSON and "34" from a form or a file are the same."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return str(plain(value))
    return value.strip() if isinstance(value, str) else value


def as_number(text: str) -> float | None:
    """Read a number, or return None. Unlike float(), this does not take "nan", "1_0" or other scripts' digits."""
    return float(text) if DECIMAL.fullmatch(text) and math.isfinite(float(text)) else None


def as_value(text: str) -> float | None:
    """Read a number that an option can have as its value. A longer one can only be a code."""
    number = as_number(text)
    return number if number is not None and abs(number) <= LARGEST else None


def between_bars(names: Iterable[str]) -> str:
    """Write names as |Q1|Q2|, for a platform that can only search a text. It would find Q1 in Q10, but not |Q1|."""
    return f"|{'|'.join(names)}|"


def _no_nul(text: str) -> str:
    if "\x00" in text:
        raise ValueError("remove the NUL character")
    return text


def _no_control(text: str) -> str:
    if CONTROL.search(text):
        raise ValueError("remove the control character (NUL, tab or line break)")
    return text


def _exact(amount: float) -> float:
    rounded = from_millionths(to_millionths(amount))
    if not math.isclose(amount, rounded, rel_tol=1e-12):
        raise ValueError("money is exact to six decimal places; round it")
    return rounded


Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(as_text), AfterValidator(_no_control)]
Text = Annotated[str, Field(max_length=10_000), BeforeValidator(as_text), AfterValidator(_no_nul)]
Number = Annotated[float, Field(strict=True, ge=-LARGEST, le=LARGEST, allow_inf_nan=False), PlainSerializer(plain, Any)]
Weight = Annotated[Number, Field(ge=0, le=1e6)]
Money = Annotated[Number, Field(ge=0, le=1e9), AfterValidator(_exact)]
Cost = Annotated[Number, Field(gt=0, le=1e9), AfterValidator(_exact)]
Seconds = Annotated[Number, Field(gt=0, le=86400)]
Count = Annotated[int, Field(strict=True, ge=0, le=10**9)]
Url = Annotated[str, Field(max_length=2000, pattern=r"^https?://[^\s/?#{}\x00-\x1f]+([/?#][^\s\x00-\x1f]*)?$")]


@lru_cache(maxsize=64)  # Every assignment in a batch runs out at the same moment.
def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


# These marks go before a modelled figure, and after one that disagrees with its ordinary figure.
MODELLED = "≈"
DISAGREES = "!"
UNCHECKED = "†"  # This goes after a figure that is a model's alone.


def decimals(error: float | None) -> int:
    """Say how many decimals a figure with this standard error bears."""
    return min(max(math.ceil(-math.log10((error or 0.05) / 3)), 0), 8)


def figure(value: float | None, is_share: bool, error: float | None = None, sign: str = "") -> str:
    """Write a figure for people to read. A share is a percentage, with a decimal if its error is under half a point."""
    if value is None:
        return "–"
    shown = f"{value:{sign}z.{decimals(600 * (error or 1))}%}" if is_share else f"{value:{sign}z,.{decimals(error)}f}"
    return shown.replace("-", "−")
