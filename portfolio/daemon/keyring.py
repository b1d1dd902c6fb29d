"""The daemon's key and its allow-list: one public key per file, under `clients/` or `workers/`.

A client's grants follow its key in the same file, so a new key with the same name inherits none.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import zmq

from portfolio.settings import ConfigError
from portfolio_protocol.frames import ProtocolError
from portfolio_protocol.keys import Key, read_key

_NAME = re.compile(r"[A-Za-z0-9][\w.@-]{0,63}", re.ASCII)
_FARM = "+farm"
"""`_NAME` rejects it, so no user can choose it."""


Grant = Literal["clear-cache", "priority"]
"""To clear every key's cache entries, and to use a priority above 0."""

GRANTS: frozenset[Grant] = frozenset(get_args(Grant))


class Rights(NamedTuple):
    owner: str
    """The public key, which unlike `name` is never reused."""

    client: bool
    worker: bool
    name: str = ""
    grants: frozenset[Grant] = frozenset()


class Keyring:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._daemon_key_path = directory / "daemon.key"

    def read_daemon_key(self) -> Key:
        try:
            return read_key(self._daemon_key_path)
        except ProtocolError as error:
            raise ConfigError(f"TCP needs keys: run `portfolio keys` ({error})") from None

    def load_allow_list(self) -> dict[str, Rights]:
        """Return the rights of each public key. A key that is listed in both directories has both rights."""
        rights: dict[str, Rights] = {}
        for role in ("worker", "client"):
            for path in (self._directory / f"{role}s").glob("?*.pub"):
                try:
                    public_key, grants = _read_public_key(path)
                except (OSError, ValueError):
                    continue
                rights[public_key] = Rights(
                    public_key, role == "client", role == "worker" or public_key in rights, path.stem, grants
                )
        return rights

    def load_client_keys(self) -> dict[str, str]:
        """Return the public key of each client name."""
        return {rights.name: key for key, rights in self.load_allow_list().items() if rights.client}

    def change_grant(self, name: str, grant: Grant, is_granted: bool) -> None:
        path = self._get_public_key_path("client", name)
        public_key, grants = _read_public_key(path)
        grants = grants | {grant} if is_granted else grants - {grant}
        # The daemon would take a half-written file for a revoked key.
        (partial_path := path.with_suffix(".part")).write_text(" ".join([public_key, *sorted(grants)]) + "\n")
        partial_path.replace(path)

    def create_daemon_key(self) -> None:
        """A no-op if the key file exists."""
        root = self._directory
        for path in (root.parent, root, root / "clients", root / "workers"):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._daemon_key_path.exists():
            public_key, secret_key = (encoded_key.decode() for encoded_key in zmq.curve_keypair())
            _write_secret(self._daemon_key_path, Key(public_key, secret_key, public_key))

    def validate_new_key(self, role: str, name: str, key_file: Path) -> None:
        if not _NAME.fullmatch(name):
            raise ConfigError(f"{name!r} is not a valid key name: expected letters, digits and . _ @ -")
        if (public_path := self._get_public_key_path(role, name)).exists():
            raise ConfigError(f"a key for {role} {name!r} already exists: delete {public_path} to revoke it")
        if key_file.exists():
            raise ConfigError(f"cannot write key file {key_file}: the file already exists")

    def issue_key(self, role: str, name: str, key_file: Path) -> None:
        """Generate a key, write it to `key_file`, and add it to the allow-list."""
        _write_secret(key_file, key := self._generate_key())
        self._get_public_key_path(role, name).write_text(key.public + "\n")

    @contextmanager
    def issue_farm_key(self) -> Iterator[Key]:
        """Yield a farm worker key and revoke the previous key. The secret key is never written to disk."""
        key, public_path = self._generate_key(), self._get_public_key_path("worker", _FARM)
        public_path.write_text(key.public + "\n")
        try:
            yield key
        finally:
            # A restarted daemon may have replaced the key in `public_path`.
            with suppress(OSError):
                if public_path.read_text().strip() == key.public:
                    public_path.unlink()

    def _generate_key(self) -> Key:
        public_key, secret_key = (encoded_key.decode() for encoded_key in zmq.curve_keypair())
        return Key(public_key, secret_key, self.read_daemon_key().public)

    def _get_public_key_path(self, role: str, name: str) -> Path:
        return self._directory / f"{role}s" / f"{name}.pub"


def _read_public_key(path: Path) -> tuple[str, frozenset[Grant]]:
    public_key, *words = path.read_text(encoding="utf-8-sig").split()
    return public_key, GRANTS.intersection(words)


def _write_secret(path: Path, key: Key) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        print(json.dumps(key._asdict(), indent=2), file=file)
