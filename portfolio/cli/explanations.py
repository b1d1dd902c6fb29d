"""Prints cores, backbones, backdoors and analyses as human-readable text."""

import itertools
import textwrap
from collections.abc import Iterator
from typing import Any

from portfolio.cli.terminal import LITERALS_PER_LINE, VERDICTS, escape_text
from portfolio.client import Property, Result
from portfolio.client.analysis import format_count, format_literal, generate_findings

_LINE_WIDTH = 100


def print_explanation(result: Result, name: str | None) -> None:
    if result.analysis:
        lines = _format_analysis(result.analysis)
    else:
        print("s", VERDICTS[result.verdict or result.status])
        if result.core:
            lines = _format_core(result, name)
        else:
            lines = _format_backbone(result) if result.has_model else _format_backdoor(result)
    for line in lines:
        print(escape_text(line))


def print_causes(verdict: Property) -> None:
    qualifier = "" if verdict.minimal else " (not minimal)"
    if verdict.inputs is not None:
        causes = [f"{name} in {_format_frames(frames)}" for name, frames in verdict.inputs.items()]
        print(escape_text(f"  the inputs that matter{qualifier}: {'; '.join(causes) or 'none'}"))
    else:
        if (verdict.verdict or verdict.status) == "vacuous":
            role = "contradict each other"
        else:
            role = "make it unreachable" if verdict.kind == "cover" else "it needs"
        print(
            escape_text(
                f"  the assumptions that {role}{qualifier}: {', '.join(verdict.assumptions or ()) or 'none'}"
            )
        )


def _format_frames(frames: list[int]) -> str:
    frame_ranges = [
        [frame for _, frame in frame_range]
        for _, frame_range in itertools.groupby(enumerate(frames), lambda pair: pair[1] - pair[0])
    ]
    ranges_text = ", ".join(
        f"{frame_range[0]}" if len(frame_range) == 1 else f"{frame_range[0]}-{frame_range[-1]}"
        for frame_range in frame_ranges
    )
    return f"frame{'s' * (len(frames) > 1)} {ranges_text}"


def _format_core(result: Result, name: str | None) -> Iterator[str]:
    clauses_by_number, labels = (
        {clause["clause"]: clause for clause in result.source or ()},
        result.labels or {},
    )

    def format_clauses(clause_numbers: list[int]) -> Iterator[str]:
        clauses = [
            clauses_by_number[clause_number]
            for clause_number in clause_numbers
            if clause_number in clauses_by_number
        ]
        yield from (_format_source_line(clause, name, labels) for clause in clauses)
        if len(clauses) < len(clause_numbers):
            yield f"c and {len(clause_numbers) - len(clauses):,} more; --json lists their numbers"

    size_text = format_count(len(result.core or ()), "clause")
    if result.minimal:
        yield f"c a minimal core: {size_text} that cannot hold together"
    else:
        yield f"c a core of {size_text}, not minimal"
    yield from format_clauses(result.core or [])
    if result.correction:
        qualifier = "and no fewer would" if result.fewest else "though fewer might"
        yield f"c removing {format_count(len(result.correction), 'clause')} gives it a model, {qualifier}"
        yield from format_clauses(result.correction)
    elif result.minimal:
        yield "c no correction was found: the rest of the formula is hard"


def _format_source_line(clause: dict[str, Any], name: str | None, labels: dict[int, str]) -> str:
    literals = clause["literals"]
    notes = [clause["comment"]] if "comment" in clause else []
    if any(abs(literal) in labels for literal in literals):
        literal_names = (format_literal(literal, labels) for literal in literals)
        notes.append((" xor " if clause["xor"] else " or ").join(literal_names))
    text = "x" * clause["xor"] + " ".join(map(str, [*literals, 0]))
    if clause["line"] is None:
        location = f"clause {clause['clause']}"
    else:
        location = f"{name}:{clause['line']}" if name else f"line {clause['line']}"
    return f"{location}: {text}  c {': '.join(notes)}" if notes else f"{location}: {text}"


def _format_backbone(result: Result) -> Iterator[str]:
    qualifier = "and no others" if result.complete else "and perhaps more: this is not complete"
    yield f"c every model has {format_count(len(result.backbone or ()), 'literal')}, {qualifier}"
    yield from _format_literals("b", result.backbone or [], result.labels or {}, show_values=True)


def _format_backdoor(result: Result) -> Iterator[str]:
    size_text = format_count(len(result.backdoor or ()), "variable")
    kind = "strong" if result.strong else "weak"
    yield f"c a {kind} backdoor of {size_text}" + ", the smallest" * bool(result.smallest)
    yield from _format_literals(
        "d", result.backdoor or [], result.labels or {}, show_values=not result.strong
    )


def _format_literals(
    tag: str, literals: list[int], labels: dict[int, str], show_values: bool
) -> Iterator[str]:
    for start in range(0, len(literals), LITERALS_PER_LINE):
        yield " ".join([tag, *map(str, literals[start : start + LITERALS_PER_LINE])])
    yield f"{tag} 0"
    for literal in literals:
        if abs(literal) in labels:
            yield f"c {labels[abs(literal)]}" + f" is {str(literal > 0).lower()}" * show_values


def _format_analysis(analysis: dict[str, Any]) -> Iterator[str]:
    for topic, text in generate_findings(analysis):
        yield from textwrap.wrap(text, _LINE_WIDTH, initial_indent=f"{topic:14}", subsequent_indent=" " * 14)
    yield ""
    for advice in analysis["advice"]:
        yield from textwrap.wrap(advice, _LINE_WIDTH, initial_indent="- ", subsequent_indent="  ")
