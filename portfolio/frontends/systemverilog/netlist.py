"""The output of lowering and the input of linking: signals, their drivers, processes and checks.

A term in this form is unlinked: it reads a signal through a `SIGNAL` leaf, regardless of its drivers.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from portfolio.wordlevel.operators import INPUT, STATE
from portfolio.wordlevel.terms import FALSE, TRUE, Term

if TYPE_CHECKING:
    from pyslang import ast

SIGNAL = "signal"

DEFERRED = "deferred"
"""A leaf whose `value` computes its linked term from a `View`."""

UNDEFINED, HIGH_Z, UNDRIVEN = "x", "z", "undriven"
"""Free values: an x, a z in the source, and a net with no driver."""

ABSTRACT = "abstract"
"""A free value, which may be x or z, of the black box or the cutpoint whose name is `value`."""

COMBINATIONAL, CLOCKED, INITIAL, FINAL = "combinational", "clocked", "initial", "final"

WEAK, PULL, EXTERNAL, STRONG, SUPPLY = range(5)
"""Drive strengths. `EXTERNAL` is that of the environment on an inout port of the top module."""

Path = tuple[str, ...]


class View(Protocol):
    """One way to link terms. Views differ in which value of a register they read."""

    def link_term(self, term: Term) -> Term: ...

    def read_storage(self, storage: "Storage") -> Term: ...

    def link_sampled_term(self, term: Term) -> Term: ...


class Segment(NamedTuple):
    offset: int
    term: Term


class Signal:
    """A bit vector that can be read before its value is known."""

    def __init__(self, name: str, width: int, location: Any) -> None:
        self.name, self.width, self.location = name, width, location
        self.term = Term(SIGNAL, width, (), self)
        self.alias: Term | None = None
        """The full value, if it is a single term."""

        self.get_segments: Callable[[], list[Segment]] | None = None
        """Otherwise: its value in ascending ranges. None for a variable, whose drivers give them."""


class Variable(Signal):
    """A net or a variable of the design, a local variable of one call, or the register behind `$past`."""

    net_type: str | None = None
    data_type: "ast.Type | None" = None
    is_procedural = False
    """Whether it is declared as a variable, even if also as a net, as by `output q` and then `reg q`."""

    is_automatic = False
    is_array = False
    is_abstract = False
    """Whether it is a cutpoint, or a black box drives it."""

    is_sampled = False
    """True for `$past`, which no asynchronous control or race affects."""

    role: str | None = None
    """`input` or `output` for a port of the top module, and `free` for `anyconst` and `anyseq`."""

    declared_value: Term | None = None
    """From its declaration's initialiser."""

    def __init__(self, path: Path, width: int, cell_width: int, location: Any) -> None:
        super().__init__(".".join(path), width, location)
        self.path = path
        self.cell_width = cell_width
        """The unit in which a process tracks its assignments: an array's word."""

        self.drivers: list[Driver] = []
        self.initial_drivers: list[Driver] = []


class Event(NamedTuple):
    """`level` rises at the edge, so it is the inverted signal for `negedge`."""

    level: Term
    control: "ast.SignalEventControl"


class Process:
    def __init__(self, kind: str, scope: Path, location: Any, events: tuple[Event, ...] = ()) -> None:
        self.kind, self.scope, self.location = kind, scope, location
        self.events = events
        self.gate = TRUE
        """The `iff` condition of its clock."""

        self.clock_candidates = events
        """The events that its body does not read. The others are asynchronous controls."""

        self.read_terms: list[Term] = []
        """What its body reads, where there are several candidates."""


class Driver(NamedTuple):
    offset: int
    term: Term
    location: Any
    process: Process | None = None
    """None for a continuous assignment."""

    hold: Signal | None = None
    """For nonblocking assignments: what `term` reads where the process assigns nothing."""

    strength: int = STRONG
    blocking: Term | None = None
    """For a clocked process with blocking assignments: the value that those leave."""

    def get_process(self) -> Process:
        assert self.process is not None
        return self.process


class Storage:
    """State-holding bits: a register with its clocked `drivers`, a latch, or undriven bits."""

    def __init__(
        self, variable: Variable, offset: int, width: int, drivers: list[Driver], is_driven: bool = True
    ) -> None:
        self.variable, self.offset, self.drivers, self.is_driven = variable, offset, drivers, is_driven
        self.term = defer_term(width, lambda view: view.read_storage(self))


class Cutpoint(Storage):
    """A free value. Each view has its own, since the logic that it replaces may change within a frame."""

    def __init__(self, variable: Variable, name: str) -> None:
        super().__init__(variable, 0, variable.width, [], is_driven=False)
        self._name = name

    def create_value(self) -> Term:
        return Term(ABSTRACT, self.term.width, (), self._name)


class Check(NamedTuple):
    """One execution of an assertion, an assumption or a cover."""

    kind: str
    enable: Term
    condition: Term
    process: Process
    label: Path | None
    location: Any
    is_restriction: bool = False
    is_delayed: bool = False
    """Whether it counts in the frame after the one that it samples, where the assumptions must hold too."""


class StateVariable:
    def __init__(self, width: int, initial: int = 0, known: int = 0, name: str = "", offset: int = 0) -> None:
        self.initial, self.known, self.name, self.offset = initial, known, name, offset
        self.term = Term(STATE, width, (), self)
        self.next = self.term
        """Unlinked."""

        self.storage: Storage | None = None

        self.word_width = 0
        self.can_be_unknown = False
        """Whether a bit with no initial value is x, and not just arbitrary."""


def create_delay(term: Term, initial: int | None = None) -> Term:
    """Return the value that `term` had in the previous frame."""
    state = StateVariable(term.width, initial or 0, 0 if initial is None else (1 << term.width) - 1)
    state.next, state.can_be_unknown = term, True
    return state.term


def create_input(width: int) -> Term:
    return Term(INPUT, width)


def create_undefined(width: int) -> Term:
    return Term(UNDEFINED, width)


def defer_term(width: int, compute_term: Callable[[View], Term]) -> Term:
    return Term(DEFERRED, width, (), compute_term)


class SensitivityGap(NamedTuple):
    """A value that a process reads without being sensitive to it. That is harmless only if it is constant."""

    term: Term
    cause: str
    location: Any


class Netlist:
    def __init__(self) -> None:
        self.variables: dict[ast.Symbol, Variable] = {}
        self.undeclared: list[ast.Symbol] = []
        """Variables whose initialisers and attributes have not been lowered yet."""

        self.redeclared: list[Any] | None = None
        """If any name is declared twice: the locations of the declarations that were merged into another."""

        self.clocked_processes: list[Process] = []
        self.checks: list[Check] = []
        self.sensitivity_gaps: list[SensitivityGap] = []
        self.warnings: list[SourceWarning] = []
        self.shared_reads: set[Variable] = set()
        """The variables whose value from outside some process reads."""

        self.writer_reads: set[Variable] = set()
        """The same, for a process that also assigns the variable."""

        self.first_frame = create_delay(FALSE, 1)
        self.global_clock = create_input(1)


class SourceWarning(NamedTuple):
    message: str
    location: Any
