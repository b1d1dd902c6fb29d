"""Generates tuning advice from a formula's analysis."""

from collections.abc import Iterator
from typing import Any

_THRESHOLD_TOLERANCE = 0.08
_EASY_SECONDS = 1.0
_MIN_RESTART_GAIN = 1.5


def generate_advice(analysis: dict[str, Any]) -> Iterator[str]:
    race, structure, backdoor, run_times = (
        analysis[part] or {} for part in ("race", "structure", "backdoor", "run_times")
    )
    is_easy = race["status"] in ("sat", "unsat") and race["seconds"] < _EASY_SECONDS
    if is_easy:
        yield "This formula is easy for the default race. Nothing needs tuning."
    elif race["status"] in ("sat", "unsat"):
        yield f"{race['engine']} won. With few cores, `--engines {race['engine']}` gives it all the CPU time."
    elif backdoor:
        yield f"The race gave no answer, but the backdoor shows it to be {backdoor['verdict']}."
    else:
        yield "No engine answered. Run `portfolio solve` with a higher --timeout and more --cores."
    if race["status"] == "unsat":
        yield "`portfolio explain` shows the clauses that conflict."
    if structure:
        yield from _generate_structure_advice(structure, backdoor.get("verdict", race["status"]))
    if backdoor and 0 < (set_size := len(backdoor["literals"])) <= structure.get("used_variables", 0) / 20:
        hint = (
            "Its assignments need no search"
            if backdoor["strong"]
            else "Branch on it first, or fix its values"
        )
        yield f"The backdoor is small: {set_size:,} of {structure['used_variables']:,} variables. {hint}."
    if run_times.get("best_cutoff") and not is_easy:
        yield _format_restart_advice(run_times["best_cutoff"], run_times["restart_gain"])


def _format_restart_advice(cutoff: float, gain: float) -> str:
    if gain < _MIN_RESTART_GAIN:
        return "Run times vary little, so trying other seeds will not help."
    return (
        f"Run times vary widely. Restarting every {cutoff:.2g} s, with the variables"
        f" renamed, would be about {gain:.1f} times as fast as a single run."
    )


def _generate_structure_advice(structure: dict[str, Any], status: str) -> Iterator[str]:
    expected_status = "sat" if structure["ratio"] < (structure["threshold"] or 0) else "unsat"
    if structure["looks_random"] and structure["threshold"] and {status, expected_status} != {"sat", "unsat"}:
        description = _describe_ratio(structure["ratio"] / structure["threshold"], structure["ternary_share"])
        yield f"It looks random, and {description}."
    if structure.get("only_xors"):
        yield "It is a system of XORs, which Gaussian elimination solves in polynomial time."
    elif structure.get("xors", 0) - structure.get("xor_lines", 0) > structure["used_variables"] / 2:
        yield "Many clauses encode XORs. Write them as `x` lines, so that engines can use parity reasoning."
    if (
        structure.get("components", 1) > 1
        and structure["largest_component"] < 0.9 * structure["used_variables"]
    ):
        yield f"It has {structure['components']:,} connected components, which can be separate jobs."
    if structure.get("gates", 0) > structure["used_variables"] / 2:
        yield "Most variables are gates. If it came from a design, try `portfolio check` or `equiv` on that."
    if (structure["local_lemma"] or {}).get("has_model"):
        yield "The local lemma guarantees a model, which `--engines moser-tardos` finds."


def _describe_ratio(relative_ratio: float, ternary_share: float | None) -> str:
    # The engine reports a threshold for a 2+p mixture only in the range where it behaves as 2-SAT.
    if ternary_share is not None and ternary_share < 1:
        return "has enough binary clauses to behave as 2-SAT does: time grows slowly with size"
    if abs(relative_ratio - 1) <= _THRESHOLD_TOLERANCE:
        return "lies at the threshold, where search is hardest: 10% fewer clauses would be much easier"
    if relative_ratio < 1:
        return "lies below the threshold, so it very likely has models, which local search finds"
    return "lies above the threshold, so it is very likely unsatisfiable, and slow to refute if large"
