"""Modelled figures on real SPSS and Stata files: python -m benchmarks.modelled_files FILE…

Samples of 600 are asked everything. The truth is the whole file, unweighted, and the columns are those of every
attribute that has up to 20 values.
"""

import sys
from dataclasses import replace
from pathlib import Path

from fieldwise.imports.loading import Reading
from fieldwise.planning import service
from fieldwise.planning.drafts import Drafts
from fieldwise.planning.schemas import PlanRequest
from fieldwise.simulation import sources
from tests.support.modelled import Trial

PEOPLE, REPLICATIONS, MOST_VALUES = 600, 12, 20
ANY_PLAN = PlanRequest(prices=[{"minutes": 1, "price": 1}, {"minutes": 2, "price": 2}], margins=[{"margin": 0.03}])

for path in map(Path, sys.argv[1:]):
    with sources.in_a_study(path, Reading()) as (store, loaded):
        wave = service.past_wave(store, loaded.id, ANY_PLAN, follows=None)
    drafts = Drafts(wave, ANY_PLAN)
    crowd = replace(wave.crowd.with_questions(drafts.kept), weight=None)
    banner = [name for name, values in crowd.attributes.items() if 1 < len(set(values)) <= MOST_VALUES]
    for kind, score in Trial(drafts.simulated(None, (), PEOPLE), crowd, banner).scores(REPLICATIONS).items():
        print(f"{path.name}, {len(crowd):,} people; {kind}: {score}", flush=True)
