"""The key file that a client or a worker holds: its own CURVE key pair, and the daemon's public key."""

import json
import os
from typing import NamedTuple

from portfolio_protocol.frames import ProtocolError


class Key(NamedTuple):
    """Each part is 40 characters of Z85."""

    public: str
    secret: str
    daemon: str


def read_key(path: str | os.PathLike[str]) -> Key:
    try:
        with open(path, "rb") as file:
            fields = json.load(file)
        key = Key(*(fields[name] for name in Key._fields))
        for name, z85_key in zip(Key._fields, key, strict=True):
            if not isinstance(z85_key, str) or len(z85_key) != 40:
                actual = f"{len(z85_key)} characters" if isinstance(z85_key, str) else type(z85_key).__name__
                raise ValueError(f"field {name} must be a string of 40 characters, got {actual}")
    except OSError as error:
        raise ProtocolError(f"{path}: {error.strerror}") from None
    except (KeyError, TypeError, ValueError) as error:
        # The text of a UnicodeError contains a byte of the file, which may be secret.
        cause = "invalid encoding" if isinstance(error, UnicodeError) else f"{type(error).__name__}: {error}"
        raise ProtocolError(
            f"{path} is not a key file: expected the JSON format of `portfolio keys` ({cause:.100})"
        ) from None
    return key
