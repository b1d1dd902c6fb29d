"""Compares the SystemVerilog front end with a simulator on random modules, in every cycle."""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.random_modules.comparison import MATCH, MISMATCH, REFERENCE_FAILURE, REFUSAL, compare_seeds
from benchmarks.random_modules.profiles import PROFILES
from benchmarks.random_modules.references import REQUIREMENTS, create_testbench, is_simulator_available


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="first seed; module mN uses seed N")
    parser.add_argument("--output-directory", type=Path, default=Path("random-module-failures"))
    parser.add_argument("--simulator", choices=PROFILES, default="icarus")
    args = parser.parse_args()
    profile = PROFILES[args.simulator]
    if args.count < 1 or args.seed < 0:
        parser.error(f"expected --count >= 1 and --seed >= 0, got {args.count} and {args.seed}")
    if not is_simulator_available(profile):
        parser.error(f"{REQUIREMENTS[args.simulator]} must be on PATH")
    start = time.monotonic()
    status_counts: Counter[str] = Counter()
    cycle_count = output_bits = compared_bits = 0
    for module, result in compare_seeds(range(args.seed, args.seed + args.count), profile):
        status_counts[result.status] += 1
        cycle_count += len(module.stimulus) if result.status == MATCH else 0
        output_bits += result.output_bits
        compared_bits += result.compared_bits
        if result.status != MATCH:
            args.output_directory.mkdir(parents=True, exist_ok=True)
            path = args.output_directory / f"{module.name}.sv"
            comment = "".join(f"// {line}\n" for line in result.message.splitlines())
            path.write_text(module.text + create_testbench(module) + comment)
            print(f"{path}: {result.status}: {' '.join(result.message.split())[-200:]}", flush=True)
    print(f"modules: {args.count} ({1000 * (time.monotonic() - start) / args.count:.1f} ms each)")
    print(f"cycles: {cycle_count}")
    print(f"compared bits: {compared_bits} ({compared_bits / max(1, output_bits):.1%} of the output bits)")
    print(f"modules that {args.simulator} failed on: {status_counts[REFERENCE_FAILURE]}")
    print(f"refusals: {status_counts[REFUSAL]}")
    print(f"mismatches: {status_counts[MISMATCH]}")
    return int(bool(status_counts[REFUSAL] or status_counts[MISMATCH] or not status_counts[MATCH]))


if __name__ == "__main__":
    sys.exit(main())
