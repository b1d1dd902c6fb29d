"""The plugin API: everything that an engine module imports, except the problem types."""

from portfolio.engine.base import (
    AnalysisEngine,
    Capabilities,
    CircuitEngine,
    CountEngine,
    Cubes,
    Engine,
    ExplainEngine,
    IncrementalSolver,
    QbfEngine,
    Rounds,
    Run,
    SampleEngine,
    Sampler,
    SatEngine,
    Setting,
)
from portfolio.engine.hooks import hookimpl
from portfolio.kernel import compiled, helper, kernel
from portfolio.memory_file import memory_file

__all__ = [
    "AnalysisEngine",
    "Capabilities",
    "CircuitEngine",
    "CountEngine",
    "Cubes",
    "Engine",
    "ExplainEngine",
    "IncrementalSolver",
    "QbfEngine",
    "Rounds",
    "Run",
    "SampleEngine",
    "Sampler",
    "SatEngine",
    "Setting",
    "compiled",
    "helper",
    "hookimpl",
    "kernel",
    "memory_file",
]
