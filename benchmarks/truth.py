"""The test of truth, at length: python -m benchmarks.truth [STUDIES [FIRST_SEED]]"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from fieldwise import logs
from tests.conftest import Service
from tests.support.truth import checks

IN_ONE_DATABASE = 5


def score_of(seeds):
    logs.configure("error")
    score = checks.Score()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        service = Service(stack, folder, database_url=f"sqlite:///{folder}/fieldwise.db")
        for seed in seeds:
            score.add(checks.run(service, seed))
    return score.held, score.scored, score.withheld, dict(score.faults)


if __name__ == "__main__":
    studies, first = (int(each) for each in [*sys.argv[1:], *["500", "0"][len(sys.argv) - 1 :]])
    seeds, total = range(first, first + studies), checks.Score()
    with ProcessPoolExecutor(1 + os.cpu_count()) as processes:
        for found in processes.map(
            score_of, [seeds[n : n + IN_ONE_DATABASE] for n in range(0, studies, IN_ONE_DATABASE)]
        ):
            total.add(checks.Score(*found))
    for kind, share in total.coverage.items():
        print(f"{kind}: coverage {share:.1%} of {total.scored[kind]:,}")
    print("withheld:", dict(total.withheld))
    for kind, faults in total.faults.items():
        print(f"FAULT, {kind}: {len(faults):,} in {len({each.partition(':')[0] for each in faults})} studies")
        print(*(f"  {each[:200]}" for each in faults[:: max(len(faults) // 4, 1)][:4]), sep="\n")
