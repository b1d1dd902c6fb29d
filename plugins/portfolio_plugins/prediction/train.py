"""Train a restart model on CNF files: one file for a single-instance model, or many of one family."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from portfolio.formats.dimacs import read_dimacs
from portfolio.formats.errors import InputError
from portfolio.problems import Cnf
from portfolio.solvers.instrumented import InstrumentedSolver
from portfolio.transforms.normalise import normalise_cnf
from portfolio_plugins.prediction.engines import BacktrackingEngine, Satz, portfolio_engines
from portfolio_plugins.prediction.model import MAX_RUN_STEPS


def main(arguments: Sequence[str] | None = None) -> None:
    engines = {engine.name: engine for engine in portfolio_engines()}
    parser = argparse.ArgumentParser(prog="python -m portfolio_plugins.prediction.train", description=__doc__)
    parser.add_argument("engine", choices=engines)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL")
    parser.add_argument(
        "--runs", type=int, default=4000, help="total runs, divided among the files (default: 4000)"
    )
    parser.add_argument("--horizon", type=int, default=1, help="steps to the first checkpoint (default: 1)")
    parser.add_argument("--longest", type=int, default=512, help="maximum steps per run (default: 512)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--branching", default=Satz.options["branching"], help="satz branching rule")
    parser.add_argument("--noise", type=float, default=Satz.options["noise"], help="satz branching noise")
    args = parser.parse_args(arguments)
    if not 1 <= args.horizon < args.longest <= MAX_RUN_STEPS or args.runs < len(args.files):
        parser.error(
            f"expected --runs ({args.runs}) >= the file count ({len(args.files)}) and"
            f" 1 <= --horizon ({args.horizon}) < --longest ({args.longest}) <= {MAX_RUN_STEPS}"
        )
    try:
        from portfolio_plugins.prediction.learning import learn_policy, record_runs

        solvers = _create_solvers(engines[args.engine], args)
        model = learn_policy(record_runs(solvers, args.runs // len(args.files), args.horizon, args.longest))
        model.save_to_file(args.output)
    except (ImportError, OSError, ValueError) as error:
        raise SystemExit(str(error)) from None
    print(*model.format_lines(), sep="\n")


def _create_solvers(engine: BacktrackingEngine, args: argparse.Namespace) -> Iterator[InstrumentedSolver]:
    for seed, path in enumerate(args.files, args.seed):
        try:
            with path.open("rb") as file:
                formula = read_dimacs(file).problem
        except InputError as error:
            raise ValueError(f"{path}: {error}") from None
        if not isinstance(formula, Cnf) or formula.parts:
            actual = (
                f"Cnf with parts {formula.parts!r:.60}"
                if isinstance(formula, Cnf)
                else type(formula).__name__
            )
            raise ValueError(f"{path}: only plain CNF is supported, got {actual}")
        if (solver := engine.create_solver(normalise_cnf(formula).formula, seed, vars(args))) is None:
            raise ValueError(f"{path}: engine {engine.name} does not support this formula")
        yield solver


if __name__ == "__main__":
    main()
