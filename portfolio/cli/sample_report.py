"""Prints samples: a formula's as literals, and a circuit's as the values of its ports."""

import csv
import json
import sys
from collections.abc import Iterator

from portfolio.cli.parser import UsageError
from portfolio.cli.terminal import escape_text
from portfolio.client import Result
from portfolio.client.samples import PackedSamples, unpack_literals

SAMPLE_FORMATS = ("dimacs", "jsonl", "csv", "memh")

_MAX_TEMPLATE_VARIABLES = 1 << 17
"""A wider sample is formatted in batches of variables, and not from a template of its whole line."""


def print_samples(result: Result, output_format: str | None, include_header: bool = True) -> int:
    """Return the number of samples printed."""
    if result.packed_samples is None:
        return 0
    output_format = output_format or ("dimacs" if result.ports is None else "jsonl")
    if output_format == "memh" and result.ports is None:
        raise UsageError("--format memh requires a circuit input, got a formula")
    if include_header and output_format == "csv" and not result.ports:
        batches = (",".join(map(str, batch)) for batch in result.integer_batches("variables"))
        sys.stdout.writelines(("," if index else "") + text for index, text in enumerate(batches))
        print()
    elif include_header and output_format == "csv":
        # Prevent CSV injection: a spreadsheet evaluates a cell that starts with =, +, - or @.
        csv.writer(sys.stdout, lineterminator="\n").writerow(
            "'" * (name[0] in "=+-@") + escape_text(name) for name in result.ports or ()
        )
    elif include_header and output_format == "memh" and result.ports:
        print(
            "//",
            "{"
            + ", ".join(f"{escape_text(name)}[{width - 1}:0]" for name, width in result.ports.items())
            + "}",
        )
    sys.stdout.flush()
    sys.stdout.buffer.writelines(_format_samples(result, result.packed_samples, output_format, "", "\n"))
    sys.stdout.buffer.flush()
    return len(result.packed_samples)


def format_json_samples(result: Result, samples: PackedSamples) -> Iterator[str]:
    """Yield the JSON text of `result.samples` without building lists, which is many times faster."""
    yield "["
    for index, text in enumerate(_format_samples(result, samples, "jsonl", ", ", "")):
        yield (text if index else text.removeprefix(b", ")).decode()
    yield "]"


def _format_samples(
    result: Result, samples: PackedSamples, output_format: str, prefix: str, suffix: str
) -> Iterator[bytes]:
    if result.ports is not None and output_format != "dimacs":
        for batch in samples.split_batches():
            yield _format_port_lines(batch, result.ports, output_format, prefix, suffix).encode()
        return
    opening, separator, closing = {
        "csv": ("", ",", ""),
        "dimacs": ("", " ", " 0" if samples.variables else "0"),
        "jsonl": ("[", ", ", "]"),
    }[output_format]
    opening, closing, is_csv = prefix + opening, closing + suffix, output_format == "csv"
    if len(samples.variables) <= _MAX_TEMPLATE_VARIABLES:
        cells = ("?" if is_csv else f"?{variable}" for variable in samples.variables)
        yield from samples.format_lines(
            opening + separator.join(cells) + closing, b"01" if is_csv else b"-\0"
        )
        return
    for row in range(len(samples)):
        for index, literals in enumerate(unpack_literals(samples.variables, samples.get_rows(row, 1))):
            values = [int(literal > 0) for literal in literals] if is_csv else literals
            yield ((separator if index else opening) + separator.join(map(str, values))).encode()
        yield closing.encode()


def _format_port_lines(
    samples: PackedSamples, ports: dict[str, int], output_format: str, prefix: str, suffix: str
) -> str:
    columns = samples.split_columns(ports.values())
    if output_format == "memh":
        words = [0] * len(samples)
        for column, width in zip(columns, ports.values(), strict=True):
            words = [word << width | value for word, value in zip(words, column, strict=True)]
        line, columns = f"%0{(sum(ports.values()) + 3) // 4}x", [words]
    elif output_format == "csv":
        line = ",".join(["%d"] * len(ports))
    else:
        line = "{" + ", ".join(f"{json.dumps(name).replace('%', '%%')}: %d" for name in ports) + "}"
    rows = zip(*columns, strict=True) if columns else [()] * len(samples)
    return "".join(map((prefix + line + suffix).__mod__, rows))
