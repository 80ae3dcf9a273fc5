"""Commands for the operator's models."""

from typing import Annotated

import typer

from fieldwise.cli.output import say
from fieldwise.errors import Invalid

app = typer.Typer(help="The models in the operator's settings.", no_args_is_help=True)


@app.command()
def check(names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None) -> None:
    """Send each model one small request, and say what it supports or what is wrong."""
    import asyncio

    from fieldwise.predictions import checking
    from fieldwise.settings import Settings

    settings = Settings.load()
    if not settings.models:
        raise Invalid("no model is set up; add one to fieldwise.toml, as docs/models.md shows")
    all_work = True
    for name in names or settings.models:
        works, detail = asyncio.run(checking.check(settings.model(name)))
        say(f"{name}: {'ok' if works else 'FAILED'}, {detail}")
        all_work &= works
    raise typer.Exit(not all_work)
