"""Solves BTOR2 designs through a warm daemon, and compares each verdict with a table of known answers."""

import argparse
import csv
import json
from pathlib import Path

from benchmarks.running import PORTFOLIO, describe_machine, start_warm_daemon, time_command

_GRACE_SECONDS = 10.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a TSV with the columns file (relative to it) and answer")
    parser.add_argument("--timeout", type=float, default=20.0)
    parser.add_argument("--rows", choices=["all", "even", "odd"], default="all", help="counted from 0")
    parser.add_argument("--match", default="", help="only the files whose path contains this")
    arguments, check_options = parser.parse_known_args()
    with arguments.table.open() as file:
        rows = [*csv.DictReader(file, delimiter="\t")]
    rows = {"all": rows, "even": rows[0::2], "odd": rows[1::2]}[arguments.rows]
    rows = [row for row in rows if arguments.match in row["file"]]
    solved_count, checked_count, contradictions = 0, 0, []
    print(describe_machine())
    with start_warm_daemon() as daemon:
        options = ["--json", "--no-cache", "--timeout", str(arguments.timeout), "--connect", daemon.endpoint]
        for row in rows:
            command = [PORTFOLIO, "check", arguments.table.parent / row["file"], *options, *check_options]
            run = time_command(command, arguments.timeout + _GRACE_SECONDS)
            result = json.loads(run.output or '{"status": "killed"}')
            # The competitions call a design safe even if its constraints end every path.
            status = "pass" if result["status"] == "vacuous" else result["status"]
            if status in ("pass", "fail") and status != row["answer"]:
                contradictions.append(row["file"])
            elif status == row["answer"] and run.seconds <= arguments.timeout:
                solved_count, checked_count = solved_count + 1, checked_count + result["checked"]
            engine, checked = result.get("engine") or "", "checked" * bool(result.get("checked"))
            print(f"{row['file']:64}{result['status']:9}{run.seconds:6.2f} {engine:16}{checked}", flush=True)
    print(f"{solved_count} of {len(rows)} solved in {arguments.timeout:g} s, {checked_count} checked")
    if contradictions:
        raise SystemExit(f"the verdict contradicts the table on {', '.join(contradictions)}")


if __name__ == "__main__":
    main()
