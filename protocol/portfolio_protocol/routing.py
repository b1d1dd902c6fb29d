"""Selects and validates the model of a message that the daemon receives."""

from typing import get_args

from pydantic import ValidationError

from portfolio_protocol import messages
from portfolio_protocol.frames import Header, ProtocolError
from portfolio_protocol.messages import Message, format_validation_error
from portfolio_protocol.reports import Report

CLIENT_MODELS: dict[str, type[Message]] = {
    "hello": messages.Hello,
    "engines": messages.ListEngines,
    "workers": messages.ListWorkers,
    "jobs": messages.ListJobs,
    "look": messages.Look,
    "health": messages.Health,
    "clear-cache": messages.ClearCache,
    "submit": messages.Submit,
    "chunk": messages.Chunk,
    "watch": messages.Watch,
    "cancel": messages.Cancel,
    "close-solver": messages.CloseSolver,
}
REPORT_TYPES = {report.__struct_config__.tag for report in get_args(Report)}


def parse_request(header: Header) -> Message:
    model = CLIENT_MODELS.get(header["type"])
    if model is None:
        raise ProtocolError(f"unknown message type {header['type']!r:.40}")
    try:
        return model.model_validate(header)
    except ValidationError as error:
        raise ProtocolError(format_validation_error(error)) from None
