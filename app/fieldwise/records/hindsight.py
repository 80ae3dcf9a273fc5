"""What conditions said before people's attributes and answers were corrected.

A correction cannot change what someone was shown. The records do not say whether it came before a page or after it, so
where the two versions disagree, it is not known what that person saw.
"""

from dataclasses import replace

import numpy as np

from fieldwise.questionnaire.conditions import Condition
from fieldwise.records.feature_state import FeatureState
from fieldwise.records.frame import Frame, VariableValues
from fieldwise.stats.arrays import Array


class _AtFirst:
    """A frame with everyone's values as they were before any correction, or None if nothing was corrected."""

    def __init__(self, frame: Frame) -> None:
        variables = frame.study.variables
        attributes = {name: values for name, values in frame.first.items() if variables[name].source == "attribute"}
        stored: dict[str, VariableValues] = {}
        for name, earlier in (attributes | frame.superseded).items():
            latest = frame.values(variables[name])
            as_latest = np.array([*(latest.levels.get(level, -2) for level in earlier.levels), -1])[earlier.codes]
            if len(people := np.flatnonzero((earlier.codes >= 0) & (as_latest != latest.codes) & frame.counted)):
                texts = np.array(list(earlier.levels), object)[earlier.codes[people]]
                stored[name] = latest.changed(people, texts, len(frame.counted))
        self.frame = replace(frame, stored=frame.stored | stored, derived=FeatureState()) if stored else None


def is_changed(frame: Frame, condition: Condition) -> Array:
    """Say for whom a correction has changed what the condition says."""
    at_first = frame.derived.get(_AtFirst, lambda: _AtFirst(frame)).frame
    return np.asarray(frame.holds(condition) != at_first.holds(condition) if at_first else frame.counted & False)


def saw(frame: Frame, condition: Condition) -> Array:
    """Say who is known to have met the condition when their pages were made."""
    return np.asarray(frame.holds(condition) & ~is_changed(frame, condition))


def let_in_late(frame: Frame, condition: Condition) -> Array:
    """Say who meets the condition only since a correction."""
    changed = is_changed(frame, condition)
    return np.asarray(changed & frame.holds(condition)) if changed.any() else changed
