"""Statistics: numpy in, numbers out, no I/O.

The last axis of every array is the item or the unit. Any axes before it are replications, so the simulator and
the live service call the same functions.
"""
