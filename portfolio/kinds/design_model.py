"""A design prepared for model checking: hashed, canonically ordered, and with its reset sequence."""

import hashlib
import pickle
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from portfolio.checks.vacuity import PathLength, measure_longest_path
from portfolio.formats import InputError
from portfolio.kinds.hints import Keys
from portfolio.problems import Design, Safety
from portfolio.problems.circuit import FALSE, TRUE, AigLiterals, make_literals, map_literals
from portfolio.problems.ports import HIDDEN_PREFIX, filter_visible_ports, group_ports
from portfolio.transforms.bit_blasting import BlastedSystem
from portfolio.transforms.cone import Cone, canonicalise_operands, extract_cone, hash_structurally
from portfolio.transforms.monitors import add_reset_sequence
from portfolio.wordlevel.system import Statement

_SHARD_SIZE = 256
"""The number of properties whose fingerprints are computed from one cone."""

Value = TypeVar("Value")


class LazyPickle(Generic[Value]):
    """Pickles `value` as one array, which is unpickled only by a task that uses it."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def __getstate__(self) -> dict[str, Any]:
        return {"_data": np.frombuffer(pickle.dumps(self.value, protocol=5), np.uint8)}

    @cached_property
    def value(self) -> Value:
        return cast(Value, pickle.loads(vars(self)["_data"]))


class Property(NamedTuple):
    kind: str
    """`assert`, `cover`, `live`, or `fairness`, which checks that a fair path exists."""

    label: str
    """The property's identifier in an AIGER witness, such as `b0`."""

    literals: AigLiterals
    """The bad or cover literal, or the justice literals that a lasso makes true infinitely often."""

    @property
    def is_liveness(self) -> bool:
        return self.kind in ("live", "fairness")

    @property
    def expects_trace(self) -> bool:
        """Whether a trace means pass rather than fail."""
        return self.kind in ("cover", "fairness")


class DesignModel:
    def __init__(self, design: Design, blasted: BlastedSystem | None, params: Mapping[str, Any]) -> None:
        self.original_latch_count, self.params = design.circuit.latches, params
        cover_indices, initial_indices = (
            set(params["covers"]),
            [*range(min(params["initial"], len(design.bads)))],
        )
        if blasted:
            cover_indices = {
                index for index, statement in enumerate(blasted.statements["b"]) if statement.kind == "cover"
            }
            initial_indices = [
                index for index, statement in enumerate(blasted.statements["b"]) if statement.initial
            ]
        if not len(design.bads) and not design.justice:
            # Before AIGER 1.9, the outputs were the bad states.
            symbols = {**design.symbols, "b": design.symbols["o"]}
            design = replace(design, bads=design.outputs, symbols=symbols)
        if params["reset"]:
            if params["depth"] is not None and params["depth"] < params["reset_frames"]:
                raise InputError(
                    f"reset_frames ({params['reset_frames']}) extends past the depth ({params['depth']}): "
                    "no frame would be checked"
                )
            design = add_reset_sequence(
                design, find_reset_literals(design, params["reset"]), params["reset_frames"], initial_indices
            )
        self.property_count = len(design.bads) + len(design.justice)
        if not self.property_count:
            raise InputError("the design has no property to check")
        # With no infinite path, every liveness property holds vacuously, so add a fairness property.
        self.property_count += bool(design.justice and len(design.fairness) + len(design.constraints))
        self._covers, self._unnamed_design = cover_indices, replace(design, symbols={})
        # Only traces need symbols and `blasted`; unpickling them in every task would take quadratic time.
        self._symbols, self._blasted = LazyPickle(design.symbols), LazyPickle(blasted)
        self.leaf_keys = _compute_leaf_keys(design, use_index=True)
        self._last_shard: tuple[int, Cone] | None = None
        circuit, self.images = hash_structurally(design.circuit)
        self.circuit, keys = canonicalise_operands(
            circuit, _compute_leaf_keys(design, use_index=False), rounds=3
        )
        constraints = np.setdiff1d(map_literals(self.images, design.constraints), [TRUE])
        self.constraints = make_literals(constraints[np.argsort(keys[constraints >> 1], kind="stable")])
        self.problem = Safety(self.circuit, FALSE, self.constraints, params["depth"], params["shortest"])

    @cached_property
    def design(self) -> Design:
        return replace(self._unnamed_design, symbols=self._symbols.value)

    @property
    def blasted(self) -> BlastedSystem | None:
        return self._blasted.value

    def get_property(self, index: int) -> Property:
        design = self._unnamed_design
        if index < len(design.bads):
            return Property(
                "cover" if index in self._covers else "assert", f"b{index}", design.bads[index : index + 1]
            )
        if (index := index - len(design.bads)) < len(design.justice):
            return Property("live", f"j{index}", np.append(design.justice[index], design.fairness))
        return Property("fairness", "f0", design.fairness if len(design.fairness) else make_literals([TRUE]))

    def get_name(self, prop: Property) -> str:
        return (
            "fairness"
            if prop.kind == "fairness"
            else self._symbols.value[prop.label[0]].get(int(prop.label[1:]), prop.label)
        )

    def get_statement(self, prop: Property) -> Statement | None:
        """Return the word-level statement that a property comes from."""
        if self.blasted is None or prop.kind == "fairness":
            return None
        return self.blasted.statements[prop.label[0]][int(prop.label[1:])]

    def extract_property_cone(self, literals: AigLiterals, invariants: Sequence[int] = ()) -> Cone:
        return extract_cone(
            self.circuit,
            np.concatenate(
                [map_literals(self.images, literals), self.constraints, make_literals(invariants)]
            ),
        )

    def extract_shard(self, index: int) -> Cone:
        """The cone of the `_SHARD_SIZE` properties that include `index`. The last result is cached."""
        start = index - index % _SHARD_SIZE
        if self._last_shard is None or self._last_shard[0] != start:
            indices = range(start, min(start + _SHARD_SIZE, self.property_count))
            literals = np.concatenate([self.get_property(index).literals for index in indices])
            self._last_shard = start, self.extract_property_cone(literals)
        return self._last_shard[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "design"} | {"_last_shard": None}

    @cached_property
    def longest_path(self) -> PathLength:
        return measure_longest_path(self.circuit, self.constraints, self.params["depth"])

    def record_path_length(self, frame_count: int) -> None:
        """A path of `frame_count` frames satisfies the constraints, which may settle `longest_path`."""
        if self.params["depth"] is not None and frame_count > self.params["depth"]:
            self.longest_path = PathLength("unknown", frame_count)

    @cached_property
    def interface_digest(self) -> str:
        """Hash of the input port names, which most design changes preserve."""
        return hashlib.sha256(
            repr(sorted(filter_visible_ports(group_ports(self.design, "i")))).encode()
        ).hexdigest()


def _compute_leaf_keys(design: Design, use_index: bool) -> Keys:
    """Hash input and latch names. Unnamed inputs share a key, as do latches, unless `use_index`."""
    circuit = design.circuit
    keys = np.repeat([1 << 40, 1 << 41], [circuit.inputs, circuit.latches])
    if use_index:
        keys += np.append(np.arange(circuit.inputs), np.arange(circuit.latches)) << 8
    for section, offset in (("i", 0), ("l", circuit.inputs)):
        for index, name in design.symbols[section].items():
            if not name.startswith(HIDDEN_PREFIX):
                keys[offset + index] = zlib.crc32(name.encode()) << 8
    return keys


def find_reset_literals(design: Design, names: Sequence[str]) -> AigLiterals:
    ports, literals = filter_visible_ports(group_ports(design, "i")), []
    for name in names:
        indices = ports.get(name.removeprefix("!"), [])
        if len(indices) != 1:
            candidates = ", ".join([port for port, bits in ports.items() if len(bits) == 1][:20])
            raise InputError(f"the reset {name} is not one of the design's one-bit inputs: {candidates}")
        literals.append(2 * (indices[0] + 1) + name.startswith("!"))
    return make_literals(literals)
