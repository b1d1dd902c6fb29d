"""Run a directory of instances on a warm daemon and on each reference solver, serially, and compare."""

import argparse
import csv
import itertools
import shlex
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.cactus import draw_cactus
from benchmarks.checkers import CHECKERS, OutputChecker, WrongAnswerError
from benchmarks.running import PORTFOLIO, describe_machine, start_warm_daemon, time_command
from benchmarks.speedup import Times, compute_speedup

PORTFOLIO_LABEL = "portfolio"


def run_solvers(
    text: bytes,
    commands: Mapping[str, Sequence[str]],
    checker: OutputChecker,
    timeout: float,
    expected_answer: str | None,
) -> dict[str, tuple[str | None, float]]:
    """Return (answer, seconds) by solver name. Raises `WrongAnswerError` on a wrong answer."""
    outcomes: dict[str, tuple[str | None, float]] = {}
    with tempfile.NamedTemporaryFile(suffix=checker.suffix) as input_file:
        input_file.write(text)
        input_file.flush()
        for name, command in commands.items():
            run = time_command([*command, input_file.name], timeout)
            try:
                outcomes[name] = (
                    checker.parse_answer(text, run.output) if run.exit_code >= 0 else None,
                    run.seconds,
                )
            except WrongAnswerError as error:
                raise WrongAnswerError(f"{name}: {error}") from None
    answers = {
        name: answer
        for name, (answer, _) in [*outcomes.items(), ("the manifest", (expected_answer, 0))]
        if answer
    }
    if not all(checker.are_consistent(*pair) for pair in itertools.combinations(answers.values(), 2)):
        raise WrongAnswerError(f"inconsistent answers: {answers}")
    return outcomes


def read_expected_answers(manifest: Path | None) -> dict[Path, str]:
    if manifest is None:
        return {}
    with manifest.open(newline="") as file:
        return {
            (manifest.parent / row["file"]).resolve(): row["answer"]
            for row in csv.DictReader(file, delimiter="\t")
        }


def format_summary(times: Mapping[str, Times], timeout: float) -> str:
    lines = [f"{len(times[PORTFOLIO_LABEL])} instances, {timeout:g} s each, on {describe_machine()}"]
    lines += [
        f"{name} solved {sum(seconds is not None for seconds in instance_times.values())}"
        for name, instance_times in times.items()
    ]
    for peer in (name for name in times if name != PORTFOLIO_LABEL):
        result = compute_speedup(times[PORTFOLIO_LABEL], times[peer], timeout)
        if result.ratios:
            lines.append(
                f"speed-up over {peer}: {result.geometric_mean:.2f}x on {len(result.ratios)} instances"
            )
            lines.append(f"  worst: {result.ratios[result.worst_instance]:.2f}x on {result.worst_instance}")
        if result.overheads:
            median_ms = 1000 * statistics.median(result.overheads.values())
            lines.append(
                f"  overhead on the {len(result.overheads)} that are easy for both: median {median_ms:.0f} ms"
            )
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("directory", type=Path)
    add(
        "--peer",
        action="append",
        required=True,
        metavar="NAME=COMMAND",
        help="the input path is appended to COMMAND; repeatable",
    )
    add("--command", choices=CHECKERS, default="solve")
    add("--options", default="", help="extra options for the portfolio command")
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="file patterns, such as 'hw-*/*'")
    add("--answers", type=Path, metavar="TSV", help="known answers, in the columns file and answer")
    add("--limit", type=float, default=20.0, metavar="SECONDS")
    add("--out", type=Path, default=Path("benchmark-results"), metavar="DIR")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    instances = sorted(
        {path for pattern in args.only for path in args.directory.rglob(pattern) if path.is_file()}
    )
    expected_answers, checker = read_expected_answers(args.answers), CHECKERS[args.command]
    peers = {name: shlex.split(command) for name, _, command in (peer.partition("=") for peer in args.peer)}
    times: dict[str, dict[str, float | None]] = {name: {} for name in (PORTFOLIO_LABEL, *peers)}
    args.out.mkdir(parents=True, exist_ok=True)
    with start_warm_daemon() as daemon, (args.out / "runs.tsv").open("w", buffering=1) as log:
        portfolio_command = [
            PORTFOLIO,
            *checker.arguments,
            "--connect",
            daemon.endpoint,
            "--no-cache",
            "--timeout",
            str(args.limit),
        ]
        commands = {PORTFOLIO_LABEL: [*portfolio_command, *shlex.split(args.options)], **peers}
        print("instance", "contestant", "answer", "seconds", sep="\t", file=log)
        for path in instances:
            instance = str(path.relative_to(args.directory))
            if (text := checker.prepare_input(path)) is None:
                continue
            try:
                outcomes = run_solvers(
                    text, commands, checker, args.limit, expected_answers.get(path.resolve())
                )
            except WrongAnswerError as error:
                sys.exit(f"benchmark aborted: {instance}: {error}")
            for name, (answer, seconds) in outcomes.items():
                times[name][instance] = seconds if answer else None
                print(instance, name, answer or "", f"{seconds:.3f}", sep="\t", file=log)
    summary = format_summary(times, args.limit)
    (args.out / "summary.txt").write_text(summary + "\n")
    draw_cactus(times, args.limit, args.out / "cactus.png")
    print(summary)


if __name__ == "__main__":
    main()
