"""Coverage for multi-select, ranking and constant sum: python -m benchmarks.kinds"""

from tests.support import compound

for people in (150, 600):
    for kind, score in compound.scores(people, 400).items():
        print("{} people, {}: coverage {:.1%} (worst {:.1%}), error {:.2f}".format(people, kind, *score), flush=True)
