"""What commands print. Users' text is never read as markup, and cannot send control codes to the terminal."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _console(stderr: bool = False) -> Console:
    console = Console(markup=False, highlight=False, emoji=False, stderr=stderr)
    if not console.is_terminal:
        console.width = 400  # In a pipe or a file, keep each row on one line.
    return console


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else _CONTROL.sub("\ufffd", str(value))


def say(text: str, stderr: bool = False) -> None:
    _console(stderr).print(shown(text), soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def table(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None, words: Sequence[int] = ()
) -> None:
    """Print a table. The first column is a name, and the rest are figures, but for those at the places `words`."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for place, name in enumerate(columns):
        grid.add_column(shown(name), justify="right" if place and place not in words else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(shown, row))
    if title:
        say(title)
    _console().print(grid)


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{low:.3f} to {high:.3f}"


def progress() -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = _console(stderr=True)
    return Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False)
