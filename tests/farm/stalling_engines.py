"""Correct engines that block on a gate file after a few subtasks, so that tests can inject a fault."""

import os
import time
from pathlib import Path

from portfolio.engine import Rounds, Sampler, SatEngine, hookimpl
from portfolio.solvers.native import solve_with_kissat
from portfolio_plugins.count.approxmc import ApproxMC
from portfolio_plugins.sample.samplesat import SampleSat

UNGATED_SUBTASKS = 2


def wait_for_gate(seed):
    gate_path = Path(os.environ["TMPDIR"], f"gate-{seed}")
    with gate_path.with_suffix(".runs").open("ab", buffering=0) as run_log:
        run_log.write(b"x")
        is_gated = run_log.tell() > UNGATED_SUBTASKS
    while is_gated and not gate_path.exists():
        time.sleep(0.01)


class StallingSolver(SatEngine):
    name, version = "stalling", "1"

    def solve(self, problem, run):
        wait_for_gate(run.seed)
        return solve_with_kissat(problem, {})

    def share(self, problem):
        return 0


class GatedSampler(Sampler):
    def __init__(self, sampler):
        self.sampler, self.quota = sampler, sampler.quota

    def draw(self, random):
        # `entropy` is the job's seed, or 0 in the pilot run.
        if seed := random.bit_generator.seed_seq.entropy:
            wait_for_gate(seed)
        return self.sampler.draw(random)


class StallingSampler(SampleSat):
    """Produces the same samples as `samplesat`."""

    name = "stalling-samplesat"

    def solve(self, problem, run):
        return GatedSampler(super().solve(problem, run))

    def share(self, problem):
        return 0

    def warm_up(self):
        pass


class GatedRounds(Rounds):
    def __init__(self, rounds, seed):
        self.rounds, self.seed = rounds, seed

    def __len__(self):
        return len(self.rounds)

    def estimate(self, number):
        deadline = time.process_time() + 0.4
        while time.process_time() < deadline and not number:
            pass
        wait_for_gate(self.seed)
        return self.rounds.estimate(number)


class StallingCounter(ApproxMC):
    """Produces the same estimate as `approxmc`. Round 0 is slow, so the other rounds become subtasks."""

    name = "slow-rounds"

    def solve(self, problem, run):
        return GatedRounds(super().solve(problem, run), run.seed)

    def share(self, problem):
        return 0


@hookimpl
def portfolio_engines():
    return [StallingSolver(), StallingSampler(), StallingCounter()]
