"""Earlier answers, found by the hash of the input's bytes or, after parsing, by its fingerprint.

A key has one entry for each owner, engine and level of trust, so that no answer displaces another's.
"""

import logging
from collections.abc import Callable, Iterator
from sqlite3 import Connection
from typing import Any, NamedTuple

from portfolio.scheduler.results import Result
from portfolio.storage import records
from portfolio.storage.database import PRUNE_BATCH, Database
from portfolio.storage.trust import Trust, get_trust
from portfolio_protocol.answers import NORMALISER, Answer, are_contradictory
from portfolio_protocol.reports import encode_identity

_ROW_BYTES = 200
"""The size of a row's keys and their indexes."""

_MAX_FINGERPRINT_CANDIDATES = 32
"""Each encoding of a formula has an entry with its fingerprint, so there can be any number."""

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    key: bytes
    fingerprint: str | None
    owner: str
    engine: str
    trust: int
    unchecked_by: str | None
    """The engine's name, version and options, unless the answer is valid regardless of them."""

    @property
    def context(self) -> str:
        return repr(tuple(self))


EntryFilter = Callable[[Entry], bool]
_ENTRY_COLUMNS = ", ".join(Entry._fields)


class Cache:
    """Changes are buffered until `take_changes`. Evictions take effect at once, also on a full disk."""

    def __init__(self, database: Database, max_bytes: int, epoch: float) -> None:
        self.serves_unchecked = True
        """False until a worker reports its engines, which may have changed since an answer was cached."""
        self._database, self._max_bytes, self._epoch = database, max_bytes, epoch
        self._pending_entries: dict[str | None, dict[Entry, tuple[Result, float]]] = {}
        """By fingerprint."""
        self._access_times: dict[int, float] = {}
        self._evicted_rows: set[int] = set()
        self._outdated_engines: set[tuple[str | None, int]] = set()
        """Values of `unchecked_by` and `trust`."""
        query = "SELECT 1 FROM cache WHERE trust != ? LIMIT 1"
        self.may_have_unchecked = bool(database.fetch_rows(query, [int(Trust.CHECKED)]))
        self.measure_size()

    def find_by_key(self, key: bytes, accepts_entry: EntryFilter, now: float) -> Iterator[Result]:
        """Yield the most trusted answer first, and among equals the newest."""
        return self._find_answers("key = ?", key, -1, accepts_entry, now)

    def find_by_fingerprint(
        self, fingerprint: str, accepts_entry: EntryFilter, now: float
    ) -> Iterator[Result]:
        return self._find_answers(
            "fingerprint = ?", fingerprint, _MAX_FINGERPRINT_CANDIDATES, accepts_entry, now
        )

    def add_entry(self, key: bytes, fingerprint: str | None, owner: str, answer: Result, now: float) -> None:
        """An answer of over half the cache's size is not added, since it would evict most others."""
        if sum(map(len, answer.frames)) > self._max_bytes // 2:
            return
        fields, trust, unchecked_by = answer.fields, get_trust(answer.fields), None
        if trust is not Trust.CHECKED and fields["engine"] != NORMALISER:
            record = next(
                record for record in reversed(fields["attempts"]) if record["name"] == fields["engine"]
            )
            unchecked_by = encode_identity(record["name"], record["version"], record["options"])
        entry = Entry(key, fingerprint, owner, fields["engine"], int(trust), unchecked_by)
        self.may_have_unchecked |= trust is not Trust.CHECKED
        self._pending_entries.setdefault(fingerprint, {})[entry] = answer, now + self._epoch

    def copy_entry(self, key: bytes, owner: str, answer: Result, now: float) -> None:
        """Add `answer`, which was found by `key`, for another owner."""
        for (fingerprint,) in self._database.fetch_rows(
            "SELECT fingerprint FROM cache WHERE key = ? LIMIT 1", [key]
        ):
            self.add_entry(key, fingerprint, owner, answer, now)

    def evict_entries(self, fingerprint: str, max_trust: Trust, is_evicted: Callable[[Answer], bool]) -> None:
        pending_entries = self._pending_entries.get(fingerprint, {})
        for entry, (answer, _) in list(pending_entries.items()):
            if entry.trust <= max_trust and is_evicted(answer.fields):
                del pending_entries[entry]
        for number, fields in self._read_fields("fingerprint = ? AND trust <= ?", fingerprint, max_trust):
            if is_evicted(fields):
                self._evicted_rows.add(number)

    def invalidate_engines(self, is_outdated: Callable[[str, int, str], bool]) -> None:
        """Drop the unchecked answers for whose identity, trust and engine name `is_outdated` holds."""
        query = "SELECT DISTINCT unchecked_by, trust, engine FROM cache WHERE unchecked_by NOT NULL"
        self._outdated_engines.update(
            row[:2] for row in self._database.fetch_rows(query) if is_outdated(*row)
        )

    def clear_entries(self, owner: str | None) -> int:
        """Remove the entries that the jobs of `owner` added or, if it is None, all entries."""
        for entries in self._pending_entries.values():
            for entry in [entry for entry in entries if owner in (None, entry.owner)]:
                del entries[entry]
        self._delete_evicted_rows()
        query = "DELETE FROM cache WHERE ?1 IS NULL OR owner = ?1"
        removed_count = self._database.run_transaction(lambda sql: sql.execute(query, [owner]).rowcount)
        self.measure_size()
        return removed_count

    def take_changes(self) -> Callable[[Connection], None]:
        """Return a function that writes the buffered changes inside the caller's transaction."""
        self._delete_evicted_rows()
        pending_entries, self._pending_entries = self._pending_entries, {}
        access_times, self._access_times = self._access_times, {}

        def write_changes(sql: Connection) -> None:
            for entries in pending_entries.values():
                for entry, (answer, used_at) in entries.items():
                    self._insert_entry(sql, entry, answer, used_at)
            sql.executemany("UPDATE cache SET used = ?2 WHERE number = ?1", access_times.items())

        return write_changes

    def prune_entries(self) -> None:
        """Delete invalidated entries and, while over `max_bytes`, a batch of the least recently used."""
        self._delete_evicted_rows()
        if self._outdated_engines:
            query = "DELETE FROM cache WHERE unchecked_by = ? AND trust = ?"
            self._database.run_transaction(lambda sql: sql.executemany(query, self._outdated_engines))
            self._outdated_engines.clear()
        excess_bytes = self._bytes + self._added_bytes - self._max_bytes
        if excess_bytes <= 0:
            return
        query = "SELECT number, CAST(coalesce(bytes, 0) AS INTEGER) FROM cache ORDER BY used LIMIT ?"
        rows = self._database.fetch_rows(query, [PRUNE_BATCH])
        for number, row_bytes in rows:
            self._evicted_rows.add(number)
            self._bytes -= row_bytes
            if (excess_bytes := excess_bytes - row_bytes) <= 0:
                break
        self._delete_evicted_rows()
        # Rows that were replaced or invalidated are still in the running total.
        if not rows or self._added_bytes > self._max_bytes // 4:
            self.measure_size()

    def measure_size(self) -> None:
        self._bytes, self._added_bytes = self._database.fetch_rows("SELECT total(bytes) FROM cache")[0][0], 0

    def _delete_evicted_rows(self) -> None:
        """This precedes every insertion, since a new row can reuse the number of a deleted one."""
        if rows := [[number] for number in self._evicted_rows]:
            self._database.run_transaction(
                lambda sql: sql.executemany("DELETE FROM cache WHERE number = ?", rows)
            )
            self._evicted_rows.clear()

    def _insert_entry(self, sql: Connection, entry: Entry, answer: Result, used_at: float) -> None:
        # A checked answer may have been cached while this answer's job ran.
        if entry.trust != Trust.CHECKED and any(
            are_contradictory(fields, answer.fields)
            for _, fields in self._read_fields(
                "fingerprint = ? AND trust = ? LIMIT 1", entry.fingerprint, Trust.CHECKED
            )
        ):
            return
        head, body = records.write_record(
            sql, entry.context, {**answer.fields, "cached": True}, answer.frames
        )
        row_bytes = len(head) + sum(map(len, answer.frames)) + _ROW_BYTES
        sql.execute(
            "INSERT OR REPLACE INTO cache VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*entry, used_at, row_bytes, head, body),
        )
        self._added_bytes += row_bytes

    def _find_answers(
        self, condition: str, value: bytes | str, limit: int, accepts_entry: EntryFilter, now: float
    ) -> Iterator[Result]:
        query = (
            f"SELECT number, {_ENTRY_COLUMNS} FROM cache WHERE {condition}"
            " ORDER BY trust DESC, number DESC LIMIT ?"
        )
        for number, *columns in self._database.fetch_rows(query, [value, limit]):
            entry = Entry(*columns)
            if (
                value in (entry.key, entry.fingerprint)
                and number not in self._evicted_rows
                and (entry.unchecked_by, entry.trust) not in self._outdated_engines
                and (self.serves_unchecked or not entry.unchecked_by)
                and accepts_entry(entry)
                and (answer := self._read_answer(number, entry))
            ):
                self._access_times[number] = now + self._epoch
                yield answer

    def _read_answer(self, number: int, entry: Entry) -> Result | None:
        def read_record(sql: Connection) -> Result | None:
            rows = sql.execute("SELECT head, body FROM cache WHERE number = ?", [number]).fetchall()
            return Result(*records.read_record(sql, entry.context, *rows[0])) if rows else None

        try:
            return self._database.run_queries(read_record)
        except records.ChecksumError as error:
            self._drop_damaged_row(number, error)
            return None

    def _read_fields(
        self, condition: str, fingerprint: str | None, trust: Trust
    ) -> Iterator[tuple[int, Any]]:
        query = f"SELECT number, head, {_ENTRY_COLUMNS} FROM cache WHERE {condition}"
        for number, head, *columns in self._database.fetch_rows(query, [fingerprint, int(trust)]):
            try:
                yield number, records.read_value(Entry(*columns).context, head)
            except records.ChecksumError as error:
                self._drop_damaged_row(number, error)

    def _drop_damaged_row(self, number: int, error: records.ChecksumError) -> None:
        log.warning("a damaged cache entry was dropped", extra={"cause": str(error)})
        self._evicted_rows.add(number)
