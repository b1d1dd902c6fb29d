"""Exact sampling from a d-DNNF: a top-down traversal that selects edges by weighted model count."""

from collections.abc import Callable, Iterator
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.problems import Cnf, Counting, Samples, Unsat
from portfolio.problems.counting import sample_bernoulli
from portfolio.solvers.counting.reduce import reduce_problem
from portfolio.solvers.counting.support import find_defined_variables
from portfolio.solvers.dnnf.array_types import Floats
from portfolio.solvers.dnnf.bdd import build_bdd
from portfolio.solvers.dnnf.d4 import compile_with_d4
from portfolio.solvers.dnnf.graph import Dnnf
from portfolio_plugins.sample.batching import generate_batch_sizes


class DnnfSampler(Sampler):
    def __init__(self, dnnf: Dnnf, edge_probabilities: Floats, probabilities: Floats) -> None:
        # Drop zero-probability edges, so that rounding error can never select one.
        edges = np.flatnonzero(edge_probabilities)
        edges = edges[np.argsort(dnnf.sources[edges], kind="stable")]
        edge_starts = np.append(
            0, np.bincount(dnnf.sources[edges], minlength=len(dnnf.conjunctions)).cumsum()
        )
        label_starts = dnnf.compute_label_starts()
        label_ranges = np.stack([label_starts[edges], label_starts[edges + 1]], axis=1)
        self._graph = (
            dnnf.conjunctions,
            dnnf.root,
            edge_starts,
            dnnf.targets[edges],
            edge_probabilities[edges],
        )
        self._labels = label_ranges, dnnf.labels
        self._probabilities = probabilities

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        from portfolio.solvers.dnnf.passes import sample_models

        for batch_size in generate_batch_sizes(self.quota, len(self._probabilities)):
            samples = sample_bernoulli(random, batch_size, self._probabilities)
            sample_models(*self._graph, *self._labels, random, samples)
            yield samples


class CompilationEngine(SampleEngine):
    capabilities = Capabilities(accepts=frozenset({"projection", "weights"}), compiled=True)

    def __init__(
        self,
        name: str,
        library: str,
        compiler: Callable[[Counting], Dnnf | None],
        share: float,
        preference: int,
    ) -> None:
        self.name, self.version, self.preference = name, f"{library} {version(library)}", preference
        self._compile, self._share = compiler, share

    def solve(self, problem: Counting, run: Run) -> Sampler | Unsat | None:
        if run.options:
            raise ValueError(f"{self.name} accepts no options, got {sorted(run.options)}")
        reduced = reduce_problem(problem)
        dnnf = (
            self._compile(reduced.problem)
            if reduced.known_count is None
            else Dnnf.from_constant(bool(reduced.known_count))
        )
        if dnnf is None:
            return None
        dnnf, probabilities = (
            dnnf.rename_variables(np.arange(len(reduced.columns)), reduced.columns),
            problem.chances(),
        )
        weighted_count, edge_probabilities = dnnf.compute_weighted_count(probabilities)
        return DnnfSampler(dnnf, edge_probabilities, probabilities[0]) if weighted_count else Unsat()

    def share(self, problem: Counting) -> float:
        return self._share

    def warm_up(self) -> None:
        """Does not call the compilers: OxiDD starts threads and d4 reserves gigabytes of memory."""
        problem, dnnf = Counting(Cnf.of([[1, 2]])), Dnnf.from_constant(True)
        find_defined_variables(reduce_problem(problem).problem)
        probabilities = problem.chances()
        next(
            DnnfSampler(
                dnnf, dnnf.compute_weighted_count(probabilities).edge_probabilities, probabilities[0]
            ).draw(np.random.default_rng(0))
        )


def _compile_to_bdd(problem: Counting) -> Dnnf | None:
    diagram = build_bdd(problem)
    return diagram.to_dnnf() if diagram else None


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    engines: list[SampleEngine] = [
        CompilationEngine("compiled-bdd", "oxidd", _compile_to_bdd, share=4, preference=35)
    ]
    if find_spec("py_d4"):
        engines.append(CompilationEngine("compiled", "d4solver", compile_with_d4, share=20, preference=30))
    return engines
