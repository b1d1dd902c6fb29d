"""Time and peak memory of the SystemVerilog front end on generated designs of increasing size."""

import argparse
import io
import multiprocessing
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.running import describe_machine
from portfolio.client.designs import stage_design, stop_front_end

_HEADER = "module top(input clk, rst, input [31:0] a);"
_RAM = """module top(input clk, input [3:0] enables, input [15:0] address, input [31:0] data);
  reg [31:0] words [0:65535], q;
  {initial}
  always @(posedge clk) begin
    for (int i = 0; i < 4; i++) if (enables[i]) words[address][8 * i +: 8] <= data[8 * i +: 8];
    q <= words[address];
  end
  always @* assert (q != 1);
endmodule"""


def generate_gates(line_count: int) -> Iterator[str]:
    rng, nets = random.Random(0), [f"a[{bit}]" for bit in range(32)]
    yield _HEADER
    for index in range(line_count // 2):
        yield f"wire w{index};"
        gate = rng.choice(["and", "nor", "xor"])
        yield f"{gate} (w{index}, {rng.choice(nets[-50:])}, {rng.choice(nets)});"
        nets.append(f"w{index}")
    yield f"always @* assert ({nets[-1]}); endmodule"


def generate_cells(line_count: int) -> Iterator[str]:
    rng, cell_count = random.Random(0), line_count // 4
    yield "module nand2(input A, B, output Y); assign Y = ~(A & B); endmodule"
    yield "module dff(input A, B, output reg Y); always @(posedge B) Y <= A; endmodule"
    yield f"{_HEADER} wire [{cell_count}:0] w; assign w[0] = a[0];"
    for index in range(1, cell_count + 1):
        cell, second_input = ("nand2", f"w[{rng.randrange(index)}]") if index % 8 else ("dff", "clk")
        yield from (f"{cell} c{index} (", f".A(w[{index - 1}]),", f".B({second_input}),", f".Y(w[{index}]));")
    yield f"always @* assert (w[{cell_count}]); endmodule"


def generate_blocks(line_count: int) -> Iterator[str]:
    yield f"{_HEADER} reg [31:0] r0;"
    for index in range(1, line_count // 5):
        yield from (f"reg [31:0] r{index};", "always @(posedge clk)", f"if (rst) r{index} <= 0;")
        yield f"else if (a[{index % 32}]) r{index} <= r{index - 1} + {index};"
        yield f"else r{index}[3:0] <= a[3:0] ^ r{index // 2}[7:4];"
    yield "always @* assert (r3 != 5); endmodule"


def generate_one_block(line_count: int) -> Iterator[str]:
    indices = range(line_count // 3)
    yield from (_HEADER, *(f"reg [7:0] r{index};" for index in indices))
    yield from ("always @(posedge clk) if (rst) begin", *(f"r{index} <= 0;" for index in indices))
    yield from ("end else case (a)", *(f"{index}: r{index} <= a;" for index in indices))
    yield "endcase always @* assert (r3 != 5); endmodule"


def measure_load(path: Path, should_bit_blast: bool) -> str:
    """Must run in a new process, so that the peak RSS covers only the design at `path`."""
    import_module("portfolio.frontends.entry_points")
    start = time.perf_counter()
    staged_design = stage_design(path, "check")
    seconds = time.perf_counter() - start
    stop_front_end()
    report = f"{seconds:.2f} s, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB"
    if staged_design and should_bit_blast:
        from portfolio.formats import Limits
        from portfolio.kinds.design_input import read_design

        start = time.perf_counter()
        design, _ = read_design(io.BytesIO(staged_design.data), Limits(), with_outputs=False)
        report += f"; then {design.circuit.nodes:,} nodes in {time.perf_counter() - start:.2f} s"
        report += f", {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB"
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("line_counts", nargs="*", type=int, default=[2_000, 20_000, 200_000])
    line_counts = parser.parse_args().line_counts
    generators: list[Callable[[int], Iterator[str]]] = [
        generate_gates,
        generate_cells,
        generate_blocks,
        generate_one_block,
    ]
    designs = {
        "64K x 32 RAM": _RAM.format(initial=""),
        "64K x 32 RAM, filled by a loop": _RAM.format(
            initial="initial for (int i = 0; i < 65536; i++) words[i] = 0;"
        ),
    }
    for generate_lines in generators:
        for line_count in line_counts:
            designs[f"{generate_lines.__name__.removeprefix('generate_')}, {line_count:,} lines"] = "\n".join(
                generate_lines(line_count)
            )
    print(describe_machine())
    context = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "design.sv")
        for name, text in designs.items():
            path.write_text(text)
            with ProcessPoolExecutor(1, context) as pool:
                print(f"{name}: {pool.submit(measure_load, path, 'RAM' in name).result()}", flush=True)


if __name__ == "__main__":
    main()
