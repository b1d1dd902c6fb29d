"""Formats the findings of an analysis. After a timeout, any part may be missing."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

Facts = dict[str, Any]

_MAX_NAMES_SHOWN = 8
_VERDICTS = {"sat": "satisfiable", "unsat": "unsatisfiable"}


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_literal(literal: int, labels: Mapping[int, str]) -> str:
    name = labels.get(abs(literal), str(abs(literal)))
    return f"not {name}" if literal < 0 else name


def generate_findings(analysis: Facts) -> Iterator[tuple[str, str]]:
    """Yield (topic, text) pairs."""
    race, structure, backdoor, runs = (
        analysis[part] for part in ("race", "structure", "backdoor", "run_times")
    )
    if answer := _VERDICTS.get(race["status"]):
        yield "Answer", f"{answer}, by {race['engine']} in {race['seconds']:.2f} s of CPU time"
    else:
        yield "Answer", f"none ({race['status']})"
    if race["engine"] == "normaliser":
        return
    if structure:
        yield from _generate_structure_findings(structure)
    else:
        yield "Structure", "not measured before the timeout"
    if backdoor:
        yield "Backdoor", _format_backdoor(backdoor)
    else:
        yield (
            "Backdoor",
            "not supported with XOR lines" if structure and structure.get("xor_lines") else "none found",
        )
    yield "Run times", _format_run_times(runs) if runs else "not measured before the timeout"


def _generate_structure_findings(structure: Facts) -> Iterator[tuple[str, str]]:
    size_texts = (format_count(structure[f"{noun}s"], noun) for noun in ("variable", "clause", "literal"))
    yield "Size", ", ".join(size_texts)
    ratio_text = f"{structure['ratio']:.2f} clauses per used variable"
    if structure["threshold"]:
        ratio_text += (
            f"; the satisfiability threshold for these clause lengths is {structure['threshold']:.2f}"
        )
    yield "Ratio", ratio_text + ("" if structure["looks_random"] else "; it does not look random")
    clause_count = sum(structure["lengths"].values())
    if clause_count:
        yield "Mixture", _format_mixture(structure, clause_count)
    if "components" in structure:
        largest_component = format_count(structure["largest_component"], "variable")
        yield "Components", f"{structure['components']:,}, the largest of {largest_component}"
    if "xors" in structure:
        encoded_count = structure["xors"] - structure["xor_lines"]
        yield "XORs", f"{structure['xors']:,}, of which {encoded_count:,} are encoded as clauses"
    if "gates" in structure:
        yield "Gates", f"{format_count(structure['gates'], 'variable')} defined by gates"
    if lemma := structure["local_lemma"]:
        conclusion = "guarantees a model" if lemma["has_model"] else "does not apply"
        conclusion += ", and rapid mixing for sampling" * lemma["mixes_rapidly"]
        bounds_text = f"shortest clause {lemma['width']:,}, maximum degree {lemma['degree']:,}"
        yield "Local lemma", f"it {conclusion} ({bounds_text})"


def _format_mixture(structure: Facts, clause_count: int) -> str:
    fractions = [structure["lengths"].get(str(length), 0) / clause_count for length in (1, 2, 3)]
    text = "{:.0%} units, {:.0%} binary, {:.0%} ternary, {:.0%} longer".format(
        *fractions, abs(1 - sum(fractions))
    )
    return (
        text
        if structure["ternary_share"] is None
        else f"{text}: 2+p with p = {structure['ternary_share']:.2f}"
    )


def _format_backdoor(backdoor: Facts) -> str:
    literals = backdoor["literals"]
    if not literals:
        return "none is needed: unit propagation decides it"
    names = [format_literal(literal, backdoor["labels"]) for literal in literals[:_MAX_NAMES_SHOWN]]
    kind = ("strong" if backdoor["strong"] else "weak") + ", and the smallest" * backdoor["smallest"]
    ellipsis = ", ..." * (len(literals) > len(names))
    return f"{format_count(len(literals), 'variable')} ({kind}): {', '.join(names)}{ellipsis}"


def _format_run_times(runs: Facts) -> str:
    durations = [
        seconds for seconds, finished in zip(runs["seconds"], runs["finished"], strict=True) if finished
    ]
    text = f"{len(durations):,} of {format_count(len(runs['seconds']), 'randomised run')} of CaDiCaL finished"
    if not durations:
        return f"{text}, in up to {max(runs['seconds']):.2g} s each"
    text += (
        f", in {min(durations):.2g} to {max(durations):.2g} s"
        f" with a median of {statistics.median(durations):.2g} s"
    )
    if runs["tail_index"]:
        text += f"; tail index {runs['tail_index']:.1f} ({'heavy' if runs['tail_index'] < 2 else 'light'})"
    if runs["best_cutoff"]:
        text += f"; best restart cutoff {runs['best_cutoff']:.2g} s, a gain of {runs['restart_gain']:.1f}x"
    return text
