"""Structured logs: one JSON object a line, on standard error."""

import logging
import sys
import traceback
from contextlib import suppress
from pathlib import Path

import structlog
from structlog.typing import EventDict, WrappedLogger

log = structlog.stdlib.get_logger("fieldwise")


def _without_messages(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """Keep an exception's type and place. Its message can quote an answer, a persona or a key."""
    info = event.pop("exc_info", None)
    error = info[1] if isinstance(info, tuple) else sys.exception() if info is True else info
    if error:
        frames = traceback.extract_tb(error.__traceback__)[-8:]
        event["exception"] = type(error).__name__
        event["at"] = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
    return event


class _Printer(structlog.PrintLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # A log on a full disk must fail no call.
            super().msg(message)

    debug = info = warning = error = exception = msg


def configure(level: str) -> None:
    steps = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso"), _without_messages]
    structlog.configure(
        processors=[*steps, structlog.processors.JSONRenderer()],  # type: ignore[list-item]
        logger_factory=lambda *_: _Printer(sys.stderr),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=steps)  # type: ignore[arg-type]
    )
    # Libraries log URLs and job arguments below this level.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
