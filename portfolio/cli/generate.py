import argparse
import sys
from contextlib import nullcontext

from portfolio import generators
from portfolio.cli import exit_codes
from portfolio.cli.output_files import OutputFiles
from portfolio.cli.parser import UsageError, make_integer_parser, parse_positive_float
from portfolio.formats.dimacs import write_dimacs
from portfolio.generators.chains import REACHES
from portfolio.problems import Cnf
from portfolio.problems.cnf import THRESHOLDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    families = parser.add_subparsers(metavar="FAMILY", required=True)

    ksat = families.add_parser("ksat", aliases=["random"], help="uniform random k-SAT")
    _add_size_option(ksat, "--variables", 100)
    ksat.add_argument("-k", type=make_integer_parser(1), default=3, help="literals in a clause (default: 3)")
    clause_options = ksat.add_mutually_exclusive_group()
    clause_options.add_argument("-m", "--clauses", type=make_integer_parser(0), metavar="M")
    clause_options.add_argument(
        "--ratio", type=parse_positive_float, help="clauses per variable (default: the threshold)"
    )
    ksat.set_defaults(build=_generate_ksat)

    pigeonhole = families.add_parser("pigeonhole", help="the pigeonhole principle")
    _add_size_option(pigeonhole, "--holes", 8)
    pigeonhole.add_argument(
        "--pigeons", type=make_integer_parser(1), metavar="N", help="pigeon count (default: --holes + 1)"
    )
    pigeonhole.set_defaults(build=lambda args: generators.generate_pigeonhole_cnf(args.holes, args.pigeons))

    tseitin = families.add_parser(
        "tseitin", aliases=["urquhart"], help="parity constraints on a random regular graph"
    )
    _add_size_option(tseitin, "--variables", 100)
    tseitin.add_argument(
        "-d",
        "--degree",
        type=make_integer_parser(2),
        default=4,
        metavar="D",
        help="vertex degree; even (default: 4)",
    )
    tseitin.add_argument("--satisfiable", action="store_true")
    tseitin.set_defaults(
        build=lambda args: generators.generate_tseitin(
            args.variables, args.degree, args.satisfiable, args.seed
        )
    )

    bounded_degree = families.add_parser("bounded-degree", help="random k-SAT with bounded variable degree")
    _add_size_option(bounded_degree, "--variables", 1000)
    bounded_degree.add_argument(
        "-k", type=make_integer_parser(1), default=20, help="literals in a clause (default: 20)"
    )
    bounded_degree.add_argument(
        "-d",
        "--degree",
        type=make_integer_parser(1),
        default=10,
        metavar="D",
        help="clauses per variable (default: 10)",
    )
    bounded_degree.add_argument(
        "--intersection",
        type=make_integer_parser(1),
        default=1,
        metavar="S",
        help="intersecting clauses share at least S variables; S divides k (default: 1)",
    )
    bounded_degree.set_defaults(
        build=lambda args: generators.generate_bounded_degree(
            args.variables, args.k, args.degree, args.intersection, args.seed
        )
    )

    permutations = families.add_parser("permutations", help="k-permutations of n items")
    _add_size_option(permutations, "--items", 20)
    permutations.add_argument(
        "-k",
        "--places",
        type=make_integer_parser(1),
        default=10,
        metavar="K",
        help="permutation length (default: 10)",
    )
    permutations.set_defaults(build=lambda args: generators.generate_permutations(args.items, args.places))

    two_plus_p = families.add_parser("2+p", help="random clauses of two and of three literals")
    _add_size_option(two_plus_p, "--variables", 100, minimum=3)
    two_plus_p.add_argument("-p", type=float, default=0.4, help="fraction of ternary clauses (default: 0.4)")
    two_plus_p.add_argument(
        "--ratio", type=parse_positive_float, default=1.67, help="clauses per variable (default: 1.67)"
    )
    two_plus_p.set_defaults(
        build=lambda args: generators.generate_two_plus_p(
            args.variables, round(args.ratio * args.variables), args.p, args.seed
        )
    )

    chain = families.add_parser("chain", help="a chain of implications, on which random walks are slow")
    _add_size_option(chain, "--variables", 100, minimum=3)
    chain.add_argument("--reach", choices=REACHES, help="use ternary clauses with this look-back distance")
    chain.set_defaults(build=lambda args: generators.generate_chain(args.variables, args.reach))

    qcp = families.add_parser("qcp", help="complete a random partial Latin square")
    _add_square_options(qcp)
    qcp.set_defaults(build=lambda args: generators.generate_qcp(args.order, _get_hole_count(args), args.seed))

    qwh = families.add_parser("qwh", help="complete a Latin square with holes")
    _add_square_options(qwh)
    qwh.add_argument("--unbalanced", action="store_true", help="sample the empty cells independently")
    qwh.set_defaults(
        build=lambda args: generators.generate_qwh(
            args.order, _get_hole_count(args), not args.unbalanced, args.seed
        )
    )

    sr = families.add_parser("sr", help="SR(n): negating one literal changes satisfiability")
    _add_size_option(sr, "--variables", 50)
    sr.add_argument("--unsatisfiable", action="store_true")
    sr.add_argument("--binary", action="store_true", help="use NeuroSAT's clause length distribution")
    sr.set_defaults(
        build=lambda args: generators.generate_sr(
            args.variables, not args.unsatisfiable, args.seed, args.binary
        )
    )

    for family in dict.fromkeys(families.choices.values()):
        family.add_argument(
            "--seed", type=make_integer_parser(0), default=0, metavar="N", help="random seed (default: 0)"
        )
        family.add_argument("--shuffle", action="store_true", help="permute variables and clauses")
        family.add_argument(
            "-o",
            "--output",
            dest="output_file",
            metavar="FILE",
            help="output file (default: standard output)",
        )


def main(args: argparse.Namespace) -> int:
    outputs = OutputFiles(args)
    try:
        formula = args.build(args)
    except ValueError as error:
        raise UsageError(str(error)) from None
    with (
        outputs.open_file("output_file", "wb") if args.output_file else nullcontext(sys.stdout.buffer) as file
    ):
        write_dimacs(generators.shuffle_formula(formula, args.seed) if args.shuffle else formula, file)
    return exit_codes.OK


def _add_size_option(family: argparse.ArgumentParser, flag: str, default: int, minimum: int = 1) -> None:
    family.add_argument(
        "-n",
        flag,
        type=make_integer_parser(minimum),
        default=default,
        metavar="N",
        help=f"instance size (default: {default})",
    )


def _add_square_options(family: argparse.ArgumentParser) -> None:
    _add_size_option(family, "--order", 20)
    family.add_argument(
        "--holes",
        type=make_integer_parser(0),
        metavar="H",
        help="empty cell count (default: 1.6 N^1.55, the hardness peak)",
    )


def _generate_ksat(args: argparse.Namespace) -> Cnf:
    ratio = args.ratio or THRESHOLDS.get(args.k)
    if args.clauses is None and ratio is None:
        raise UsageError(f"--ratio or --clauses is required: no default threshold for k={args.k}")
    clause_count = round(ratio * args.variables) if args.clauses is None else args.clauses
    return generators.generate_ksat(args.variables, clause_count, args.k, args.seed)


def _get_hole_count(args: argparse.Namespace) -> int:
    return min(round(1.6 * args.order**1.55), args.order**2) if args.holes is None else int(args.holes)
