"""Compare load times, or run times and verdicts, with SymbiYosys on the tasks of public projects."""

import argparse
from pathlib import Path

from benchmarks.project_speed import compare_speed
from benchmarks.sby_tasks import list_directory_rows, read_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("measure", choices=["loading", "speed"])
    add("table", type=Path, help="a table of tasks, or a directory of .sby files")
    add("checkouts", type=Path, nargs="?", help="the directory of the table's repositories")
    add("--half", choices=["even", "odd"], help="only these rows, counted from 0")
    add("--match", default="", metavar="TEXT", help="only the tasks whose FILE:TASK contains this")
    add("--skip-hard", action="store_true", help="omit the rows where the table has TIMEOUT")
    add("--timeout", type=float, default=20.0)
    add("--hard-timeout", type=float, help="sby's timeout where the table has TIMEOUT; 0 skips sby there")
    add("--warm-only", action="store_true", help="omit the runs with no daemon")
    args = parser.parse_args()
    if args.table.is_dir() == bool(args.checkouts):
        parser.error("expected a table and a directory of checkouts, or a directory of .sby files alone")
    all_rows = read_rows(args.table, args.checkouts) if args.checkouts else list_directory_rows(args.table)
    rows = {
        index: row
        for index, row in enumerate(all_rows)
        if args.half in (None, "odd" if index % 2 else "even")
        and args.match in row.name
        and not (args.skip_hard and row.sby_result == "TIMEOUT")
    }
    if args.measure == "loading":
        from benchmarks.project_loading import compare_loading

        compare_loading(list(rows.values()))
    else:
        hard_timeout = args.timeout if args.hard_timeout is None else args.hard_timeout
        compare_speed(rows, args.timeout, hard_timeout, not args.warm_only)


if __name__ == "__main__":
    main()
