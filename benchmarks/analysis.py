"""Coverage and bias of everything that analysts read: python -m benchmarks.analysis [PEOPLE_ASKED...]"""

import sys

import numpy as np

from tests.support.coverage import coverage

for n in map(int, sys.argv[1:] or (130, 600)):
    errors = {}
    for kind, share in coverage(n, 1000, errors=errors).items():
        bias = np.abs(np.nanmean(errors[kind], axis=0) / np.nanstd(errors[kind], axis=0)).max()
        print(f"{n} asked, {kind}: coverage {100 * share:.1f}, largest bias {bias:.2f}", flush=True)
