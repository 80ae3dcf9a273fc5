"""Commands that run the service. Heavy modules are imported on use, so that every command starts quickly."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fieldwise.cli.arguments import FileArgument
from fieldwise.cli.output import say
from fieldwise.errors import Invalid

if TYPE_CHECKING:
    from fieldwise.records.store import Store

app = typer.Typer()
PANEL = "Run the service"
SHORTEST_PUBLIC_KEY = 16


def open_store(migrating: bool) -> "Store":
    from fieldwise import logs
    from fieldwise.db.migrate import migrate, require_current
    from fieldwise.records.store import Store
    from fieldwise.settings import Settings

    store = Store(Settings.load())
    logs.configure(store.settings.log_level)
    (migrate if migrating else require_current)(store.database)
    return store


@app.command(rich_help_panel=PANEL)
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    worker: Annotated[bool, typer.Option(help="Also make predictions in this process.")] = True,
) -> None:
    """Migrate the database, then serve the API and the dashboard."""
    from fieldwise.auth.service import generate_admin_key
    from fieldwise.server import Server

    store = open_store(migrating=True)
    given = store.settings.admin_key
    if given and len(given.get_secret_value()) < SHORTEST_PUBLIC_KEY and host not in ("127.0.0.1", "::1", "localhost"):
        raise Invalid(f"FIELDWISE_ADMIN_KEY needs {SHORTEST_PUBLIC_KEY} or more characters to listen beyond loopback")
    try:  # The port is tried before the key is shown, since the key is shown only once.
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise Invalid(f"cannot listen on {host}:{port} ({error.strerror}); stop what is there, or use --port") from None
    if not given and (key := generate_admin_key(store)):
        say(f"Admin key (shown only this once): {key}")
    say(f"Serving on http://{host}:{port}, with the dashboard at /dashboard")
    Server(store, host, port, worker).run()


@app.command(rich_help_panel=PANEL)
def worker() -> None:
    """Make predictions, plan pools and expire leases. Run as many as you like."""
    import asyncio
    import gc
    import signal
    import sys

    from fieldwise.worker import Worker

    store = open_store(migrating=True)

    async def run() -> None:
        one = Worker(store)
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: loop.call_soon_threadsafe(one.stopping.set))
        loop = asyncio.get_running_loop()
        await one.run()

    gc.freeze()
    sys.setswitchinterval(0.0005)  # A thread that holds a study's lock must not wait long for the interpreter.
    say("Worker started")
    asyncio.run(run())


@app.command(rich_help_panel=PANEL)
def migrate() -> None:
    """Bring the database to this version's schema."""
    open_store(migrating=True)
    say("The database is up to date.")


@app.command(rich_help_panel=PANEL)
def admin_key() -> None:
    """Replace a generated admin key that was lost or exposed."""
    from fieldwise.auth.service import generate_admin_key

    store = open_store(migrating=False)
    if store.settings.admin_key:
        raise Invalid("the admin key comes from FIELDWISE_ADMIN_KEY; change it there, and restart")
    say(f"Admin key (shown only this once): {generate_admin_key(store, replace=True)}")


@app.command(rich_help_panel=PANEL)
def ready() -> None:
    """Succeed if the database answers and has this version's schema. It serves as a worker's health check."""
    open_store(migrating=False)
    say("Ready.")


@app.command(rich_help_panel=PANEL)
def check(
    studies: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Mend what differs. The study waits meanwhile.")] = False,
) -> None:
    """Compare each study's statistics and money with its rows."""
    from fieldwise.admin.service import listing
    from fieldwise.records import check as checking

    store = open_store(migrating=False)
    sound = True
    for study_id in studies or [study.id for study in listing(store, None)]:
        with store.read(study_id) as reader:
            wrong = checking.differences(reader)
        if wrong and rebuild:
            with store.write(study_id) as tx:
                checking.rebuild(tx)
                tx.audit("operator", "rebuild")
        advice = "rebuilt from the rows" if rebuild else "run this again with --rebuild"
        say(
            f"{study_id}: {len(wrong)} figures differ ({', '.join(wrong[:5])}); {advice}"
            if wrong
            else f"{study_id}: ok"
        )
        sound &= rebuild or not wrong
    raise typer.Exit(not sound)


@app.command(rich_help_panel=PANEL)
def backup(file: Path) -> None:
    """Write every study to a new file, while the service runs."""
    from fieldwise.db import copying

    say(f"Wrote {len(copying.back_up(open_store(migrating=False).database, file))} studies to {file}")


@app.command(rich_help_panel=PANEL)
def restore(
    file: FileArgument, study: Annotated[list[str] | None, typer.Option(help="Only this one; repeat it.")] = None
) -> None:
    """Copy studies, with their keys, from a backup or another service's SQLite file into this database."""
    from fieldwise.db import copying

    say(f"Restored: {', '.join(copying.restore(file, open_store(migrating=True).database, study or ())) or 'nothing'}")
