"""Compares the word-level simulation and the bit-blasted circuit with the reference."""

import time
import traceback
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

from benchmarks.random_modules.modules import RandomModule, generate_module
from benchmarks.random_modules.profiles import Profile
from benchmarks.random_modules.references import Rows, run_reference
from portfolio.checks.trace import replay_trace
from portfolio.frontends.isolation import run_isolated
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.loading import load_design
from portfolio.frontends.systemverilog.options import LoadOptions, Source
from portfolio.problems.circuit import Bits, Trace
from portfolio.transforms.bit_blasting import blast_system
from portfolio.wordlevel.operators import INPUT
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import TransitionSystem

MATCH, MISMATCH, REFUSAL, REFERENCE_FAILURE = "match", "mismatch", "refusal", "reference failure"
_BATCH_SIZE = 100
_TIMEOUT_SECONDS = 120
_MEMORY_BYTES = 4 << 30
_MAX_NODES = 20_000_000
_KNOWN_MASK, _KNOWN_VALUE = str.maketrans("01xz", "1100"), str.maketrans("xz", "00")

Values = list[dict[int, int]]
"""For each cycle, values by node."""


class Result(NamedTuple):
    status: str
    message: str = ""
    output_bits: int = 0
    compared_bits: int = 0


def compare_seeds(seeds: range, profile: Profile) -> Iterator[tuple[RandomModule, Result]]:
    # Preload the replay kernel, so that the child processes inherit it.
    _load_replay_kernel()
    for start in range(0, len(seeds), _BATCH_SIZE):
        modules = [generate_module(seed, profile) for seed in seeds[start : start + _BATCH_SIZE]]
        cases = [*zip(modules, run_reference(modules, profile), strict=True)]
        yield from zip(modules, _compare_in_subprocess(cases), strict=True)


def _load_replay_kernel() -> None:
    _simulate_circuit(TransitionSystem([], [], [], [], {}), {}, [{}])


def _compare_cases(cases: Sequence[tuple[RandomModule, Rows | str]]) -> list[Result]:
    return [compare_module(*case) for case in cases]


def _compare_in_subprocess(cases: Sequence[tuple[RandomModule, Rows | str]]) -> list[Result]:
    try:
        return run_isolated(
            partial(_compare_cases, cases), time.monotonic() + _TIMEOUT_SECONDS, _MEMORY_BYTES
        )
    except (SourceError, TimeoutError, MemoryError) as error:
        if len(cases) == 1:
            return [Result(REFUSAL, repr(error))]
    middle = len(cases) // 2
    return _compare_in_subprocess(cases[:middle]) + _compare_in_subprocess(cases[middle:])


def compare_module(module: RandomModule, expected: Rows | str) -> Result:
    """Call this through `run_isolated`, as `load_design` requires."""
    if isinstance(expected, str):
        return Result(REFERENCE_FAILURE, expected)
    try:
        system, _ = load_design(LoadOptions([Source(f"{module.name}.sv", module.text)], module.name))
        initial_values, inputs = _create_inputs(module, system)
        models = {
            "word-level": _simulate_words(system, initial_values, inputs),
            "bit-blasted": _simulate_circuit(system, initial_values, inputs),
        }
    except SourceError as error:
        return Result(REFUSAL, str(error))
    except Exception:
        return Result(REFUSAL, traceback.format_exc(limit=-3))
    output_bits = compared_bits = 0
    for cycle, row in enumerate(expected):
        for name, bits in zip(module.outputs, row, strict=True):
            mask, value = int(bits.translate(_KNOWN_MASK), 2), int(bits.translate(_KNOWN_VALUE), 2)
            output_bits, compared_bits = output_bits + len(bits), compared_bits + mask.bit_count()
            for model, outputs in models.items():
                if (actual := outputs[cycle][name]) & mask != value:
                    message = f"{name} in cycle {cycle}: expected {bits}, {model} {actual:0{len(bits)}b}"
                    return Result(MISMATCH, message, output_bits, compared_bits)
    return Result(MATCH, "", output_bits, compared_bits)


def _create_inputs(module: RandomModule, system: TransitionSystem) -> tuple[dict[int, int], Values]:
    """Unconstrained bits are randomised, to detect any that propagate to a known output bit."""
    random, nodes = Random(module.name), system.nodes
    ports = {signal.name: signal.node for signal in system.signals if signal.role == "input"}
    widths = {index: node[1] for index, node in enumerate(nodes) if node[0] == INPUT}
    initial_values = {
        state.node: state.initial & state.known | random.getrandbits(nodes[state.node][1]) & ~state.known
        for state in system.states
    }
    return initial_values, [
        {node: random.getrandbits(width) for node, width in widths.items()}
        | {ports[name]: value for name, value in zip(module.inputs, values, strict=True)}
        for values in module.stimulus
    ]


def _list_outputs(system: TransitionSystem) -> list[tuple[str, int]]:
    return [(signal.name, signal.node) for signal in system.signals if signal.role == "output"]


def _simulate_words(
    system: TransitionSystem, initial_values: dict[int, int], inputs: Values
) -> list[dict[str, int]]:
    outputs = _list_outputs(system)
    return [
        {name: values[node] for name, node in outputs}
        for values in simulate_system(system, initial_values, inputs)
    ]


def _simulate_circuit(
    system: TransitionSystem, initial_values: dict[int, int], inputs: Values
) -> list[dict[str, int]]:
    blast_result = blast_system(system, _MAX_NODES, with_outputs=True)
    frames = np.array([_unpack_words(frame, blast_result.inputs) for frame in inputs])
    trace = Trace(_unpack_words(initial_values, blast_result.latches), frames)
    bits = replay_trace(blast_result.design.circuit, trace, blast_result.design.outputs)
    nodes, rows = dict(_list_outputs(system)), []
    names = dict.fromkeys(symbol.partition("[")[0] for symbol in blast_result.design.symbols["o"].values())
    for row in np.packbits(bits, axis=1, bitorder="little"):
        packed_bits, values = int.from_bytes(row.tobytes(), "little"), {}
        for name in names:
            packed_bits, values[name] = divmod(packed_bits, 1 << system.nodes[nodes[name]][1])
        rows.append(values)
    return rows


def _unpack_words(values: dict[int, int], indices: dict[int, range]) -> Bits:
    bit_count = sum(map(len, indices.values()))
    packed_bits = sum(values[node] << bits.start for node, bits in indices.items())
    data = np.frombuffer(packed_bits.to_bytes(bit_count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(data, count=bit_count, bitorder="little").astype(np.bool_)
