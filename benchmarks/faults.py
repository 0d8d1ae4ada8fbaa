"""The fault simulation of `serve`, over many more seeds than the tests run."""

import gc
import logging
import sys
import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.harness import Figure
from tests.cluster.faults.audit import Violation
from tests.cluster.faults.simulation import FaultSimulation

SEEDS = 10_000


def figures() -> Iterator[Figure]:
    clean, simulated, seen, started = 0, 0.0, Counter[str](), time.process_time()
    logging.disable()
    gc.freeze()
    for seed in range(SEEDS):
        simulation = FaultSimulation(seed)
        try:
            simulation.run()
            clean += 1
        except Violation as violation:
            print(f"Seed {seed}: {violation}", file=sys.stderr, flush=True)
        simulated += simulation.timeline.now
        seen.update(simulation.audit.counts, faults=simulation.faults.total())
        if seed % 500 == 499:
            counts = f"{seen['faults']:,} faults, {seen['BindDecided']:,} binds, {seen['EvictionDecided']:,} evictions"
            print(f"{clean:,} of {seed + 1:,} seeds are clean: {counts}", file=sys.stderr, flush=True)
    gc.unfreeze()
    logging.disable(logging.NOTSET)
    yield Figure("seeds with no violation", clean, "seeds run", SEEDS, at_least=1, unit="seeds")
    yield Figure("their CPU time", time.process_time() - started, "the time simulated", simulated)
