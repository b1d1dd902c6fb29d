"""Engines that reproduce the failure modes of real ones. Each runs only when selected by name."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from portfolio.engine import Capabilities, CountEngine, SampleEngine, Sampler, SatEngine, hookimpl
from portfolio.problems import Count, Sat, Unsat
from portfolio.solvers.native import solve_with_kissat


def spin_forever(problem):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        pass


def sleep_forever(problem):
    time.sleep(3600)


def fork_and_hang(problem):
    if os.fork() == 0:
        os.setsid()
        if os.fork():
            os._exit(0)
    time.sleep(3600)


def fork_and_crash(problem):
    if os.fork() == 0:
        time.sleep(3600)
    os.abort()


def exhaust_memory(problem):
    buffers = []
    while len(buffers) < 400:
        buffers.append(b"x" * (10 << 20))
        time.sleep(0.005)


def fork_and_exhaust_memory(problem):
    if os.fork() == 0:
        exhaust_memory(problem)
    time.sleep(3600)


def flood_output(problem):
    for _ in range(10_000):
        os.write(1, b"s UNSATISFIABLE\n" * 100)
        print("Traceback", file=sys.stderr)


def corrupt_descriptors(problem):
    for descriptor in range(3, 64):
        try:
            os.write(descriptor, b"garbage")
        except OSError:
            continue
    time.sleep(3600)


def solve_after_delay(problem):
    """Solve correctly after 0.5 s, so that the faulty engines in the same job fail first."""
    time.sleep(0.5)
    return solve_with_kissat(problem, {})


BEHAVIOURS = {
    "segfault": lambda problem: ctypes.string_at(0),
    "exit": lambda problem: os._exit(20),
    "raise": lambda problem: 1 / 0,
    "hang": spin_forever,
    "sleep": sleep_forever,
    "fork": fork_and_hang,
    "fork-crash": fork_and_crash,
    "memory-leak": exhaust_memory,
    "fork-mem-leak": fork_and_exhaust_memory,
    "output-flood": flood_output,
    "corrupt-fds": corrupt_descriptors,
    "wrong-model": lambda problem: Sat(np.zeros(problem.variables, bool)),
    "short-model": lambda problem: Sat(np.ones(1, bool)),
    "wrong-type": lambda problem: True,
    "mutate-input": lambda problem: problem.literals.fill(0),
    "delayed": solve_after_delay,
}


class FaultyEngine(SatEngine):
    version = "1"

    def __init__(self, name, solve_function, **capabilities):
        self.name, self.solve_function, self.capabilities = name, solve_function, Capabilities(**capabilities)

    def solve(self, problem, run):
        return self.solve_function(problem)

    def share(self, problem):
        return 0


class GatedEngine(SatEngine):
    """Solves correctly once the file `gate-<seed>` exists. Appends a byte per run to `gate-<seed>.runs`."""

    name, version = "gated", "1"

    def solve(self, problem, run):
        gate_path = Path(os.environ["TMPDIR"], f"gate-{run.seed}")
        with gate_path.with_suffix(".runs").open("a") as run_log:
            run_log.write("x")
        while not gate_path.exists():
            time.sleep(0.01)
        return solve_with_kissat(problem, {})

    def share(self, problem):
        return 0


class WrongCountEngine(CountEngine):
    name, version = "wrong-count", "1"

    def solve(self, problem, run):
        return Count(2**problem.formula.variables)

    def share(self, problem):
        return 0


class FaultySampler(Sampler):
    """Assumes that the all-true assignment is a model and the all-false assignment is not."""

    quota = 1000

    def __init__(self, width, valid_count, max_delay):
        self.width, self.valid_count, self.max_delay = width, valid_count, max_delay

    def draw(self, random):
        yield np.ones((self.valid_count, self.width), bool)
        time.sleep(self.max_delay * random.random())
        yield np.full((self.quota, self.width), bool(self.max_delay))


class FaultySampleEngine(SampleEngine):
    version, preference = "1", 0

    def __init__(self, name, valid_count, max_delay=0):
        self.name, self.valid_count, self.max_delay = name, valid_count, max_delay

    def solve(self, problem, run):
        return FaultySampler(len(problem.counted), self.valid_count, self.max_delay)

    def share(self, problem):
        return 0


@hookimpl
def portfolio_engines():
    return [
        *(FaultyEngine(name, solve_function) for name, solve_function in BEHAVIOURS.items()),
        GatedEngine(),
        WrongCountEngine(),
        FaultySampleEngine("wrong-sample", valid_count=1),
        FaultySampleEngine("late-bad-sample", valid_count=500),
        FaultySampleEngine("slow-sampler", valid_count=500, max_delay=0.1),
        FaultyEngine("always-unsat", lambda problem: Unsat()),
        FaultyEngine("local-unsat", lambda problem: Unsat(), complete=False),
        FaultyEngine("quick-hang", spin_forever, quick=True),
        FaultyEngine("quick-crash", BEHAVIOURS["segfault"], quick=True),
    ]
