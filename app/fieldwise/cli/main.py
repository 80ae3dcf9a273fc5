"""The `fieldwise` command."""

import os
import sys

import typer

from fieldwise.cli import (
    coding,
    fieldwork,
    interviews,
    loading,
    models,
    panels,
    planning,
    replaying,
    results,
    routing,
    serving,
    simulating,
)
from fieldwise.cli.output import say
from fieldwise.errors import FieldwiseError

app = typer.Typer(
    help="Live adaptive survey fielding with prediction-powered estimates.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (replaying, serving, loading, fieldwork, interviews, results, planning, simulating):
    app.add_typer(commands.app)
app.add_typer(coding.app, name="coding", rich_help_panel="Read the results")
app.add_typer(models.app, name="models", rich_help_panel=serving.PANEL)
app.add_typer(routing.app, name="router", rich_help_panel=simulating.PANEL)
app.add_typer(panels.app, name="panel", rich_help_panel=simulating.PANEL)


def main() -> None:
    # The arrays are small. More threads only fight the service for its cores, and make training five times slower.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        app(prog_name="fieldwise")
    except FieldwiseError as error:
        say(f"Error: {error.detail}", stderr=True)
        sys.exit(1)
    except OSError as error:
        say(f"Error: {error.filename or ''}: {error.strerror}".replace(": :", ":"), stderr=True)
        sys.exit(1)
