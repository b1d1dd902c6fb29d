"""The constructs to generate for each reference simulator, excluding unsupported or miscompiled ones."""

from typing import NamedTuple


class Profile(NamedTuple):
    simulator: str
    has_unknowns: bool = False
    """Reads and writes out of range, and division by zero. Verilator cannot represent their x results."""

    has_all_selects: bool = False
    """Dynamic and indexed selects in struct members and outer packed dimensions, which Icarus rejects."""

    has_all_compound_assignments: bool = False
    """Icarus miscompiles `>>>=`, array-word and struct-member targets, and a wider right operand."""

    has_port_expressions: bool = False
    """Icarus sizes a port's expression without regard to the port's width, and ignores `$signed` there."""

    has_jumps_in_repeat: bool = False
    """Icarus rejects `break` and `continue` in `repeat (1)`, and hangs in a `repeat` after `continue`."""

    has_set_and_stream_operators: bool = False


ICARUS = Profile("icarus", has_unknowns=True)
VERILATOR = Profile(
    "verilator",
    has_all_selects=True,
    has_all_compound_assignments=True,
    has_port_expressions=True,
    has_jumps_in_repeat=True,
    has_set_and_stream_operators=True,
)
PROFILES = {profile.simulator: profile for profile in (ICARUS, VERILATOR)}
