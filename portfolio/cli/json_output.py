"""Prints JSON in batches. A result's text and Python objects can be 500 times the size of its frames."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from portfolio.cli.sample_report import format_json_samples
from portfolio.client import Property, Result
from portfolio.client.results import INTEGER_FIELDS


def print_lazy_json(value: object) -> None:
    """An iterator, as `value` or in a dict, supplies the JSON text of its value."""
    sys.stdout.writelines(_encode_value(value))
    print()


def print_result_json(result: Result) -> None:
    """Print the equivalent of `result.to_json()`."""
    fields = {
        name: _encode_batches(result.integer_batches(name))
        for name in INTEGER_FIELDS
        if result.has_frame(name)
    }
    if result.has_frame("move"):
        fields["model"] = _encode_batches(result.integer_batches("move"))
    elif result.has_model:
        fields["model"] = _encode_batches(result.model_batches())
    if result.has_frame("marginals"):
        fields["marginals"] = _encode_batches(result.marginal_batches(), "{}")
    if result.packed_samples is not None:
        fields["samples"] = format_json_samples(result, result.packed_samples)
    if result.has_frame("queries"):
        fields["queries"] = encode_array(map(_build_query_json, result.iter_queries()))
    if result.properties is not None:
        fields["properties"] = encode_array(map(build_property_json, result.properties))
    print_lazy_json(result.to_json(exclude=fields) | fields)


def build_property_json(verdict: Property) -> dict[str, Any]:
    fields = verdict.to_json(trace=False)
    if verdict.depth is not None:
        fields["trace"] = _encode_batches([values] for values in verdict.generate_trace())
    if (witness := verdict.witness) is not None:
        fields["witness"] = witness
    return fields


def encode_array(elements: Iterable[object]) -> Iterator[str]:
    yield "["
    for index, element in enumerate(elements):
        yield ", " if index else ""
        yield from _encode_value(element)
    yield "]"


def _build_query_json(query: Result) -> dict[str, Any]:
    fields: dict[str, Any] = {"status": query.status}
    if query.has_model:
        fields["model"] = _encode_batches(query.model_batches())
    return fields if query.failed is None else fields | {"failed": query.failed}


def _encode_batches(batches: Iterable[object], brackets: str = "[]") -> Iterator[str]:
    """Concatenate non-empty lists or, with `brackets` "{}", dicts."""
    yield brackets[0]
    for index, batch in enumerate(batches):
        yield (", " if index else "") + json.dumps(batch)[1:-1]
    yield brackets[1]


def _encode_value(value: object) -> Iterator[str]:
    if isinstance(value, Iterator):
        yield from value
    elif isinstance(value, dict) and any(isinstance(member, Iterator) for member in value.values()):
        for index, (key, member) in enumerate(value.items()):
            yield f"{', ' if index else '{'}{json.dumps(key)}: "
            yield from _encode_value(member)
        yield "}"
    else:
        yield json.dumps(value)
