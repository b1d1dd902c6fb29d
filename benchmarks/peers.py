"""Command-line wrappers for the reference solvers' Python bindings. ApproxMC and UniGen need `pyunigen`."""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.dimacs import Instance, read_instance

SAMPLE_COUNT = 1000

_BATCH_SIZE = 22
"""UniGen's run time is quadratic in the number of samples per call, so small batches are fastest."""


def run_ganak(instance: Instance) -> None:
    import pyganak

    counter = pyganak.WeightedCounter() if instance.weights else pyganak.Counter()
    counter.new_vars(instance.variable_count)
    counter.add_clauses(instance.clauses)
    if len(instance.projection) < instance.variable_count:
        counter.set_sampling_set(instance.projection)
    for literal, weight in instance.weights.items():
        counter.set_lit_weight(literal, float(weight))
    print("c s exact arb", "prec-sci" if instance.weights else "int", counter.count())


def run_approxmc(instance: Instance) -> None:
    cell_size, xor_count, _ = _create_sampler(instance, 1).sample(num=0, sampling_set=instance.projection)
    print("c s approx arb int", cell_size << xor_count)


def run_unigen(instance: Instance) -> None:
    *estimate, samples = _create_sampler(instance, 1).sample(
        num=_BATCH_SIZE, sampling_set=instance.projection
    )
    if estimate[1] == 0:
        # With 0 XORs UniGen enumerated all models; passing that as `cell_hash_count` yields a spurious one.
        samples = _create_sampler(instance, 1).sample(num=SAMPLE_COUNT, sampling_set=instance.projection)[-1]
    for seed in itertools.count(2):
        if len(samples) >= SAMPLE_COUNT:
            break
        batch = _create_sampler(instance, seed).sample(
            num=_BATCH_SIZE, sampling_set=instance.projection, cell_hash_count=tuple(estimate)
        )
        samples += batch[-1] if isinstance(batch, tuple) else batch
    for sample in samples[:SAMPLE_COUNT]:
        print(*sample, 0)


def run_pysat(instance: Instance, filter_by_models: bool = False) -> None:
    """Compute a core with MUSX, or the backbone with one SAT call per literal of the first model."""
    from pysat.examples.musx import MUSX
    from pysat.formula import WCNF
    from pysat.solvers import Solver

    formula = WCNF()
    formula.extend(instance.clauses, [1] * len(instance.clauses))
    with Solver(name="glucose42", bootstrap_with=instance.clauses) as solver:
        if not solver.solve():
            print(json.dumps({"status": "unsat", "core": MUSX(formula, "glucose42", verbosity=0).compute()}))
            return
        candidates = set(solver.get_model())
        for literal in sorted(candidates, key=abs):
            if literal in candidates and not solver.solve([-literal]):
                solver.add_clause([literal])
            elif literal in candidates and filter_by_models:
                candidates.intersection_update(solver.get_model())
            else:
                candidates.discard(literal)
    print(json.dumps({"status": "sat", "backbone": sorted(candidates, key=abs)}))


def run_pysat_with_filtering(instance: Instance) -> None:
    """Like `run_pysat`, but skip the SAT call for literals that a later model excludes."""
    run_pysat(instance, filter_by_models=True)


def _create_sampler(instance: Instance, seed: int) -> Any:
    import pyunigen

    sampler = pyunigen.Sampler(seed=seed)
    # The tautology declares the last variable; pyunigen infers the variable count from the clauses.
    for clause in (*instance.clauses, [instance.variable_count, -instance.variable_count]):
        sampler.add_clause(clause)
    return sampler


if __name__ == "__main__":
    sys.set_int_max_str_digits(0)
    peers = {
        "ganak": run_ganak,
        "approxmc": run_approxmc,
        "unigen": run_unigen,
        "pysat": run_pysat,
        "filtering": run_pysat_with_filtering,
    }
    peers[sys.argv[1]](read_instance(Path(sys.argv[2]).read_bytes()))
