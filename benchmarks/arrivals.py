"""Bias when people come in no random order, and interviews' lengths: python -m benchmarks.arrivals CES_FOLDER"""

import sys
from pathlib import Path

import numpy as np

from fieldwise.imports.datasets import Dataset
from fieldwise.simulation.crowds import Crowd
from tests.support import arrivals

data = Dataset(Path(sys.argv[1]))
party = np.array([float(not person.get("party", "").startswith("Democrat")) for person in data.attributes])
# The six questions that follow party most, among those that nearly everyone answered.
gaps = np.abs(np.nanmean(data.answers[party == 0], axis=0) - np.nanmean(data.answers[party == 1], axis=0))
gaps *= (np.isnan(data.answers).mean(axis=0) < 0.02) / np.array([question.span for question in data.questions])
six = np.argsort(-gaps)[:6]
questions, crowd = [data.questions[n].written for n in six], Crowd.recorded(data.answers[:, six], party=party)

for policy, reps in (("ucb-argmax", 100), ("ucb", 1000)):
    print(policy, "owners in runs", arrivals.owners_in_runs(policy, reps), flush=True)
    for case in arrivals.LIMITS:
        print(policy, case, arrivals.one_party_first(case, policy, reps, questions, crowd), flush=True)
    print(policy, "stopped by a margin", arrivals.stopped_by_margin(policy, reps, questions, crowd), flush=True)
for seconds in (240, 420, 600):
    mean, within = arrivals.lengths(seconds, 20_000)
    print(f"Set to {seconds} seconds: {mean:.1f} on average, and {within:.2%} within the longest unit", flush=True)
