"""Coverage of the analysts' estimates, and the paper's conjoint experiment: python -m benchmarks.analysis"""

from fieldwise.simulation import conjoint
from tests.support.coverage import coverage

for n in (130, 600):  # at 130, the smallest subgroups have about 30 answers
    print(
        f"{n} asked:", ", ".join(f"{kind} {100 * share:.1f}" for kind, share in coverage(n, 1000).items()), flush=True
    )
for policy, equal_lengths in (("ucb", True), ("uniform", True), ("ucb", False)):
    gaps = conjoint.gaps(policy, 20, 50, equal_lengths)
    print(
        f"Conjoint, {policy}, equal lengths {equal_lengths}: gap {gaps.mean():.2f} ({gaps.min():.2f} to "
        f"{gaps.max():.2f})"
    )
