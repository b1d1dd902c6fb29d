"""Measure backdoor sizes of input files, or the timeout accuracy of `analyze` on a million variables."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.running import PORTFOLIO, start_warm_daemon, time_command
from benchmarks.saving import save_formula
from portfolio.generators import generate_ksat


def measure_backdoors(files: list[Path], effort: str, endpoint: str) -> None:
    for path in files:
        run = time_command(
            [PORTFOLIO, "backdoor", path, "--json", "--no-cache", "--effort", effort, "--connect", endpoint]
        )
        result = json.loads(run.output)
        backdoor_size = len(result["backdoor"]) if result["checked"] else result["status"]
        print(f"{path.name:24} {backdoor_size:>8} {run.seconds:6.1f} s", flush=True)


def measure_large_analysis(endpoint: str, html_path: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = save_formula(generate_ksat(1_000_000, 4_300_000), Path(directory, "million.cnf"))
        for timeout in ("3", "10", "30"):
            command = [
                PORTFOLIO,
                "analyze",
                str(path),
                "--json",
                "--timeout",
                timeout,
                "--html",
                str(html_path),
            ]
            run = time_command([*command, "--no-cache", "--connect", endpoint])
            structure = (json.loads(run.output).get("analysis") or {}).get("structure") or {}
            html_bytes = html_path.stat().st_size if html_path.exists() else 0
            print(
                f"--timeout {timeout}: {run.seconds:.2f} s, {len(structure)} metrics,"
                f" HTML size {html_bytes:,} bytes"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="default: analyze a generated million-variable formula"
    )
    parser.add_argument("--effort", default="5")
    parser.add_argument("--page", type=Path, default=Path("analysis.html"))
    args = parser.parse_args()
    with start_warm_daemon() as daemon:
        if args.files:
            measure_backdoors(args.files, args.effort, daemon.endpoint)
        else:
            measure_large_analysis(daemon.endpoint, args.page)


if __name__ == "__main__":
    main()
