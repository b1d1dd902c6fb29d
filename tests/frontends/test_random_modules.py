import pytest

from benchmarks.random_modules import comparison
from benchmarks.random_modules.comparison import MATCH, MISMATCH, compare_seeds
from benchmarks.random_modules.modules import generate_module
from benchmarks.random_modules.profiles import ICARUS
from benchmarks.random_modules.references import REQUIREMENTS, is_simulator_available, run_reference
from tests.support.processes import require_dependency


@pytest.fixture
def icarus():
    require_dependency(is_simulator_available(ICARUS), REQUIREMENTS["icarus"])


def test_module_generation_is_deterministic():
    assert generate_module(1, ICARUS) == generate_module(1, ICARUS)
    assert generate_module(1, ICARUS).stimulus != generate_module(2, ICARUS).stimulus


@pytest.mark.usefixtures("icarus")
def test_random_modules_match_icarus():
    results = {module.name: result for module, result in compare_seeds(range(300), ICARUS)}
    assert {name: result for name, result in results.items() if result.status != MATCH} == {}
    compared_bits = sum(result.compared_bits for result in results.values())
    assert compared_bits > 0.9 * sum(result.output_bits for result in results.values())


@pytest.mark.usefixtures("icarus")
def test_comparison_detects_mismatch_in_last_cycle(monkeypatch):
    def invert_last_cycle(modules, profile):
        (rows,) = run_reference(modules, profile)
        rows[-1] = [bits.translate(str.maketrans("01", "10")) for bits in rows[-1]]
        return [rows]

    monkeypatch.setattr(comparison, "run_reference", invert_last_cycle)
    ((_, result),) = compare_seeds(range(1), ICARUS)
    assert result.status == MISMATCH
