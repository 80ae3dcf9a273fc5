"""Return freed memory to the system, so that one large study does not set a process's size for good."""

import ctypes
import sys


def give_back() -> None:
    """Ask the GNU C library for what it has kept. Other systems return freed memory by themselves."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
