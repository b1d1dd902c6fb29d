"""Designs with many easy properties: time through a warm daemon, and its process count on a busy host."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.running import PORTFOLIO, Daemon, describe_machine, start_warm_daemon, time_command

LANES = {
    "stuck": "reg r = 0; always @(posedge clk) r <= r & in[g % 64]; always @* assert (!r);",
    "toggle": "reg a = 0, b = 1; always @(posedge clk) if (in[g % 64]) {a, b} <= {b, a}; "
    "always @* assert (a != b);",
    "counter": "reg [3:0] n = 0; always @(posedge clk) if (in[g % 64]) n <= n == 9 ? 0 : n + 1; "
    "always @* assert (n != 15);",
    "shared": "always @* assert (count != 1000 + g);",
    "hard": "reg [31:0] n = 0; always @(posedge clk) n <= n + in[g % 64]; "
    "always @* assert (n != 32'hfffff000 + g);",
}
"""The body of a generate loop for each design shape. Only `hard` does not pass."""


def write_design(path: Path, shape: str, property_count: int) -> Path:
    path.write_text(
        "module top(input clk, input [63:0] in);\n"
        "  reg [15:0] count = 0; always @(posedge clk) count <= count == 99 ? 0 : count + 1;\n"
        f"  for (genvar g = 0; g < {property_count}; g++) begin : lane {LANES[shape]} end\n"
        "endmodule\n"
    )
    return path


@contextmanager
def sample_process_counts(daemon: Daemon) -> Iterator[list[int]]:
    process_counts, stop_event = [0], threading.Event()

    def count_processes() -> None:
        while not stop_event.wait(0.05):
            with suppress(psutil.Error):
                process_counts.append(1 + len(psutil.Process(daemon.pid).children(recursive=True)))

    (thread := threading.Thread(target=count_processes)).start()
    try:
        yield process_counts
    finally:
        stop_event.set()
        thread.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[200, 2000, 20_000])
    parser.add_argument("--shapes", nargs="+", choices=LANES, default=[*LANES][:-1])
    parser.add_argument("--busy", type=int, default=0, help="number of background CPU-bound processes")
    parser.add_argument("--timeout", type=float, default=120)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(describe_machine())
    with ExitStack() as stack:
        directory, daemon = (
            stack.enter_context(tempfile.TemporaryDirectory()),
            stack.enter_context(start_warm_daemon()),
        )
        for _ in range(args.busy):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill
            )
        for shape in args.shapes:
            for property_count in args.counts:
                design = write_design(Path(directory, "top.sv"), shape, property_count)
                command = [PORTFOLIO, "check", str(design), "--json", "--timeout", str(args.timeout)]
                runs = []
                with sample_process_counts(daemon) if args.busy else ExitStack() as process_counts:
                    for _ in range(args.repeats):
                        time_command([PORTFOLIO, "cache", "clear", "--connect", daemon.endpoint])
                        runs.append(time_command([*command, "--connect", daemon.endpoint]))
                statuses = {json.loads(run.output)["status"] for run in runs}
                seconds = statistics.median(run.seconds for run in runs)
                peak_text = (
                    f", at most {max(process_counts)} processes" if isinstance(process_counts, list) else ""
                )
                print(
                    f"{shape} {property_count}: {'/'.join(statuses)} in {seconds:.2f} s{peak_text}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
