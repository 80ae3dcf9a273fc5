"""Tests at 95% that find a difference where there is none: python -m benchmarks.letters [REPLICATIONS]"""

import sys

from tests.support import letters

reps = int(sys.argv[1]) if sys.argv[1:] else 200
for (weights, kind), rate in letters.between_columns(1500, reps).items():
    print(f"columns, {weights}, {kind}: {rate:.1%}", flush=True)
for returning in (0, 0.8):
    for kind, rate in letters.between_waves(800, reps, returning).items():
        print(f"waves, {returning:.0%} invited back, {kind}: {rate:.1%}", flush=True)
