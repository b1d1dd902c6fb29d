"""Prints a result: as JSON, or as the competitions' `s` and `v` lines."""

import json
import sys
from collections.abc import Sequence

from portfolio.cli.json_output import print_result_json
from portfolio.cli.sample_report import print_samples
from portfolio.cli.terminal import LITERALS_PER_LINE, VERDICTS, escape_text, print_diagnostic
from portfolio.client import Property, Result

_MAX_SHOWN_FRAMES = 8
_MAX_SHOWN_NAMES = 8


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[escape_text(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_result(result: Result, name: str | None, as_json: bool, include_answer: bool = True) -> None:
    for warning in result.warnings:
        print_diagnostic("warning", f"{name}: {warning}" if name else warning)
    if result.message:
        print_diagnostic(result.status, result.message)
    if as_json:
        print_result_json(result)
    elif result.status != "error" or result.properties:
        if result.engine and result.properties is None:
            details = f"{', checked' if result.checked else ''}{', from the cache' if result.cached else ''}"
            details += "" if result.seed is None else f", {result.guarantee}; {_format_replay_hint(result)}"
            print(
                f"c answered by {escape_text(result.engine)} in {result.seconds:.3f} s{details}",
                file=sys.stderr,
            )
        elif result.status in ("queued", "running"):
            print(f"c the job is {result.status}", file=sys.stderr)
        if include_answer:
            print_answer(result, name)
    sys.stdout.flush()


def print_answer(result: Result, name: str | None = None) -> None:
    if result.parts or any(flag is not None for flag in (result.minimal, result.complete, result.strong)):
        from portfolio.cli.explanations import print_explanation

        print_explanation(result, name)
    elif result.packed_samples is not None:
        print_samples(result, None)
    elif result.properties is not None:
        for verdict in result.properties:
            print_property(verdict)
    elif result.counts is not None:
        for goal, model_count in zip(
            result.to_json(model=False)["goals"], result.counts.values(), strict=True
        ):
            print(escape_text(goal["name"]), goal["status"] if model_count is None else model_count)
    elif "qbf" in result.to_json(model=False):
        _print_qdimacs(result)
    else:
        for query_result in result.iter_queries() if result.has_frame("queries") else [result]:
            if query_result.count is None:
                _print_sat_result(query_result)
            else:
                _print_count(query_result)


def print_property(verdict: Property, prefix: str = "") -> None:
    event = "reached" if (verdict.verdict or verdict.status) == "pass" else "fails"
    notes = [
        verdict.depth is not None and not verdict.differing and f"{event} in frame {verdict.depth}",
        verdict.differing and verdict.depth and f"differs in frame {verdict.depth}",
        verdict.loop is not None and f"looping back to frame {verdict.loop}",
        verdict.status == "bounded" and "no failure within the depth, which is no proof",
        verdict.safe_depth is not None
        and f"{'not reached' if verdict.kind == 'cover' else 'no failure'} up to frame {verdict.safe_depth}",
        verdict.induction_depth is not None and f"not inductive at depth {verdict.induction_depth}",
        verdict.message,
        format_abstractions(verdict),
        verdict.longest_path == "infinite" and "assumptions satisfiable for ever",
        verdict.engine and f"by {verdict.engine}",
        "checked" if verdict.checked else verdict.engine and "not checked",
        verdict.cached and "from the cache",
        verdict.status == "fail" and verdict.file and f"at {verdict.file}:{verdict.line}",
    ]
    kind = "" if verdict.kind in ("assert", verdict.name) else f"{verdict.kind} "
    print(
        escape_text(
            f"{verdict.status:7} {prefix}{kind}{verdict.name}: {', '.join(note for note in notes if note)}"
        )
    )
    if verdict.minimal is not None:
        from portfolio.cli.explanations import print_causes

        print_causes(verdict)
    if verdict.differing and verdict.trace:
        differing_signals = {f"{side}.{name}" for name in verdict.differing for side in ("first", "second")}
        for name, width, role in verdict.signals:
            if role == "input" or name in differing_signals:
                values = [f"{width}'h{frame[name]:x}" for frame in verdict.trace[-_MAX_SHOWN_FRAMES:]]
                ellipsis = ["..."] * (len(verdict.trace) > _MAX_SHOWN_FRAMES)
                print(f"  {escape_text(name)} = {', '.join(ellipsis + values)}")
    sys.stdout.flush()


def format_abstractions(verdict: Property) -> str | None:
    if not (names := verdict.abstractions):
        return None
    suffix = f" and {len(names) - _MAX_SHOWN_NAMES} more" if len(names) > _MAX_SHOWN_NAMES else ""
    return f"possibly due to black boxes or cutpoints ({', '.join(names[:_MAX_SHOWN_NAMES])}{suffix})"


def _format_replay_hint(result: Result) -> str:
    return f"replay with --seed {result.seed} --engines {escape_text(str(result.engine))}"


def _print_sat_result(result: Result) -> None:
    print(f"s {VERDICTS.get(result.status, 'UNKNOWN')}")
    for batch in result.model_batches():
        line_count, remainder = divmod(len(batch), LITERALS_PER_LINE)
        template = f"v{' %d' * LITERALS_PER_LINE}\n" * line_count + (
            f"v{' %d' * remainder}\n" if remainder else ""
        )
        sys.stdout.write(template % tuple(batch))
    if result.has_model:
        print("v 0")
    if result.failed is not None:
        print("f", *result.failed, 0)


def _print_qdimacs(result: Result) -> None:
    formula_size = result.to_json(model=False)["qbf"]
    print("s cnf", int(result.status == "sat"), formula_size["variables"], formula_size["clauses"])
    for literal in result.model or ():
        print("V", "-" * (literal < 0) + result.names[abs(literal) - 1] if result.names else literal, 0)


def _print_count(result: Result) -> None:
    fields = result.to_json(model=False)
    weighted = "w" in fields["problem"]
    # A weighted count can be 0 for a satisfiable formula. Older daemons do not send `satisfiable`.
    is_satisfiable = result.count != "0" or fields.get("satisfiable", None if weighted else False)
    print("s", {True: "SATISFIABLE", False: "UNSATISFIABLE", None: "UNKNOWN"}[is_satisfiable])
    print("c s type", fields["problem"])
    sign_prefix = "neg" if str(result.count).startswith("-") else ""
    print(f"c s {sign_prefix}log10-estimate", "-inf" if fields["log10"] is None else fields["log10"])
    accuracy = "exact" if result.guarantee == "exact" else "approx"
    print("c s", accuracy, "arb", "prec-sci" if weighted else "int", result.count)
    if result.interval:
        lower_bound, upper_bound = result.interval
        print(
            f"c o from {lower_bound} to {upper_bound}, with probability at least {1 - fields['delta']:.12g}"
        )
    if result.guarantee == "heuristic":
        print("c o a heuristic estimate, with no guarantee")
    for batch in result.marginal_batches():
        sys.stdout.writelines(f"m {variable} {probability}\n" for variable, probability in batch.items())
