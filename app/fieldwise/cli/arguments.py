"""Arguments that several commands take."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fieldwise.cli.output import say
from fieldwise.client import Client
from fieldwise.errors import Invalid
from fieldwise.values import as_number

if TYPE_CHECKING:
    from fieldwise.imports.datasets import Dataset

Source = Annotated[str, typer.Argument(help="A dataset folder, a data file such as a .sav, or a study's id.")]
StudyId = Annotated[str, typer.Argument(metavar="STUDY")]
FileArgument = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
Seed = Annotated[int, typer.Option(min=0)]
EncodingOption = Annotated[str | None, typer.Option(help="The file's, such as cp1250, if it is not detected rightly.")]
IdPrefixOption = Annotated[str | None, typer.Option(help="For a file with no ids: each is this and the row's number.")]
Minus99Option = Annotated[
    Literal["blank", "number"] | None, typer.Option("--minus-99", help="What -99 is, if unclear.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one object and nothing else.")]


def connect() -> Client:
    """Make a client from the environment.

    The key is never an option, since other users of a machine can see a command's arguments.
    """
    key = os.environ.get("FIELDWISE_KEY") or os.environ.get("FIELDWISE_ADMIN_KEY")
    if not key:
        raise Invalid(
            "set FIELDWISE_ADMIN_KEY to the key that `fieldwise serve` printed (or FIELDWISE_KEY to a study's)"
        )
    return Client(os.environ.get("FIELDWISE_URL") or "http://127.0.0.1:8000", key.strip())


def dataset(source: str) -> "Dataset":
    """Open a dataset folder, a data file or a study."""
    from fieldwise.simulation import sources

    return sources.open_dataset(source, connect, partial(say, stderr=True))


def amounts(pairs: list[str] | None) -> dict[str, float]:
    """Read pairs that are written as NAME=NUMBER."""
    by_name = {}
    for pair in pairs or ():
        name, _, text = pair.rpartition("=")
        number = as_number(text.strip())
        if not name or number is None:
            raise Invalid(f"{pair!r}: write it as NAME=NUMBER, such as fare=2")
        by_name[name.strip()] = number
    return by_name
