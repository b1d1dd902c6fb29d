"""Random data types, and their declarations."""

from itertools import product
from math import prod
from random import Random
from typing import NamedTuple

_INTEGER_TYPES = {"byte": 8, "shortint": 16, "int": 32, "integer": 32, "longint": 64}


class Range(NamedTuple):
    left: int
    right: int

    @property
    def low(self) -> int:
        return min(self)

    @property
    def size(self) -> int:
        return abs(self.left - self.right) + 1

    def __str__(self) -> str:
        return f"[{self.left}:{self.right}]"


class Variable(NamedTuple):
    name: str
    type_name: str
    packed: tuple[Range, ...]
    unpacked: tuple[Range, ...] = ()
    fields: tuple["Variable", ...] = ()
    is_known: bool = True
    """Whether no bit can be x."""

    @property
    def width(self) -> int:
        """The width of one word."""
        return prod(bounds.size for bounds in self.packed)

    @property
    def declaration(self) -> str:
        return f"{self.type_name} {self.name}{''.join(map(str, self.unpacked))}"

    def list_words(self) -> list[str]:
        indices = product(*(range(bounds.low, bounds.low + bounds.size) for bounds in self.unpacked))
        return [self.name + "".join(f"[{index}]" for index in word) for word in indices]


def choose_width(random: Random) -> int:
    random_value = random.random()
    if random_value < 0.78:
        return random.randint(1, 10)
    if random_value < 0.91:
        return random.randint(11, 33)
    return random.choice((32, 63, 64, 65, random.randint(34, 70))) if random_value < 0.993 else 300


def create_range(random: Random, size: int, min_low: int = -6) -> Range:
    low = 0 if random.random() < 0.6 else random.randint(min_low, 9)
    return Range(low, low + size - 1) if random.random() < 0.3 else Range(low + size - 1, low)


def create_vector(random: Random, name: str, width: int | None = None) -> Variable:
    bounds = create_range(random, width or choose_width(random))
    return Variable(name, f"logic {random.choice(('', 'signed '))}{bounds}", (bounds,))


def create_packed_variable(random: Random, name: str) -> Variable:
    random_value = random.random()
    if random_value < 0.72:
        return create_vector(random, name)
    if random_value < 0.77:
        type_name = random.choice([*_INTEGER_TYPES])
        return Variable(name, type_name, (Range(_INTEGER_TYPES[type_name] - 1, 0),))
    if random_value < 0.9:
        packed = tuple(create_range(random, random.randint(2, 4)) for _ in range(random.choice((2, 2, 3))))
        return Variable(name, f"logic {''.join(map(str, packed))}", packed)
    fields = tuple(create_vector(random, f"f{index}") for index in range(random.randint(1, 3)))
    members = " ".join(f"{field.declaration};" for field in fields)
    bounds = Range(sum(field.width for field in fields) - 1, 0)
    return Variable(name, f"struct packed {{ {members} }}", (bounds,), fields=fields)


def create_array(random: Random, name: str) -> Variable:
    dimension_sizes = random.choice(((2,), (3,), (4,), (5,), (8,), (2, 2), (2, 3), (3, 2)))
    word = create_vector(random, name, random.randint(1, 12))
    return word._replace(unpacked=tuple(create_range(random, size) for size in dimension_sizes))
