"""The settings in `config.yaml`, which explains each, and their defaults."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from portfolio.settings import Section, Size, load_settings
from portfolio_protocol.frames import ENGINE_NAME


def _drop_none_values(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


class DefaultedSection(Section):
    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, values: Any) -> Any:
        """Use the default for a key whose value is None, such as a section containing only comments."""
        return _drop_none_values(values or {}) if isinstance(values, dict | None) else values


class Limits(DefaultedSection):
    input_bytes: Size = 16 << 30
    decompressed_bytes: Size = 32 << 30
    expansion: int = Field(default=500, gt=0)
    # Solvers encode a literal as 2 * variable + sign, in a signed 32-bit integer.
    variables: int = Field(default=2**28, gt=0, lt=2**30)


class Retention(DefaultedSection):
    days: float = Field(default=7, gt=0)
    jobs: int = Field(default=100_000, ge=0)
    result_bytes: Size = 1 << 30
    cache_bytes: Size = 1 << 30


class EngineSetting(DefaultedSection):
    enabled: bool = True
    trusted: bool = False
    share: float | None = Field(default=None, ge=0)
    options: dict[str, int | float | str] = Field(default_factory=dict)
    command: list[str] | None = Field(default=None, min_length=1)
    format: Literal["dimacs", "qdimacs"] = "dimacs"


class Tls(DefaultedSection):
    ca_file: str
    cert: str
    key: str


class Farm(DefaultedSection):
    scheduler: str | None = Field(
        default=None, pattern=r"^(slurm|lsf|sge|pbs|moab|oar|htcondor|local|(tls|tcp)://.+)$"
    )
    host: str | None = None
    min_workers: int = Field(default=0, ge=0)
    max_workers: int = Field(default=4, gt=0)
    cores: int = Field(default=1, gt=0, le=65536)
    memory: Size = 4 << 30
    allocation_seconds: int = Field(default=14_400, gt=0)
    notice_seconds: int = Field(default=900, ge=0)
    idle_seconds: float = Field(default=120, ge=0)
    start_seconds: float = Field(default=3600, gt=0)
    poll_seconds: float = Field(default=5, gt=0)
    options: dict[str, Any] = Field(default_factory=dict)
    tls: Tls | None = None
    shared_dir: Path = Path("~")
    trust_network: bool = False

    @model_validator(mode="after")
    def _validate_settings(self) -> Self:
        if self.min_workers > self.max_workers:
            raise ValueError(
                f"min_workers ({self.min_workers}) must not exceed max_workers ({self.max_workers})"
            )
        if self.notice_seconds >= self.allocation_seconds:
            raise ValueError(
                f"notice_seconds ({self.notice_seconds}) must be less than "
                f"allocation_seconds ({self.allocation_seconds})"
            )
        if self.scheduler and self.scheduler.startswith("tcp://"):
            if not self.trust_network:
                raise ValueError(
                    "a tcp:// Dask scheduler exposes the workers' key to unauthenticated peers: "
                    "use tls://, or set trust_network"
                )
        elif self.scheduler and self.scheduler.startswith("tls://") and not self.tls:
            raise ValueError(f"scheduler {self.scheduler} needs tls: set tls.ca_file, tls.cert and tls.key")
        return self


class Config(DefaultedSection):
    bind: str | None = None
    state_dir: Path = Field(default_factory=lambda: _get_state_home() / "solver-portfolio")
    keys_dir: Path | None = None
    metrics_port: int | None = Field(default=None, ge=0, lt=65536)
    metrics_host: str = "127.0.0.1"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    cores: int = Field(default_factory=lambda: len(os.sched_getaffinity(0)), ge=0, le=65536)
    memory: Size | None = None
    quick_conflicts: int = Field(default=1000, gt=0)
    incremental_engine: str = "cadical"
    plugin_seconds: int = Field(default=120, gt=0, lt=2**31)
    lease_seconds: float = Field(default=15, ge=2)
    learn: bool = True
    absent_seconds: float = Field(default=600, ge=2)
    kept_input_bytes: Size = 4 << 30
    worker_losses: int = Field(default=5, gt=0)
    queue_jobs: int = Field(default=100_000, gt=0)
    drain_seconds: float = Field(default=20, ge=0)
    limits: Limits = Limits()
    retention: Retention = Retention()
    farm: Farm = Field(default_factory=Farm)
    engines: dict[Annotated[str, Field(pattern=f"^{ENGINE_NAME}$")], EngineSetting] = Field(
        default_factory=dict
    )

    @property
    def state(self) -> Path:
        return self.state_dir.expanduser().absolute()

    @property
    def keys(self) -> Path:
        return self.keys_dir.expanduser() if self.keys_dir else self.state / "keys"

    def to_worker_settings(self, endpoint: str, warm: bool, private: bool = False) -> dict[str, Any]:
        """The arguments of `Worker`, as plain data, since a worker does not import pydantic."""
        fork_server_settings = self.model_dump(
            include={"engines", "quick_conflicts", "incremental_engine", "plugin_seconds"}
        )
        fork_server_settings |= {"limits": self.limits.model_dump(exclude={"input_bytes"}), "warm": warm}
        fork_server_settings["compile_ahead"] = warm and not private
        return {
            "endpoint": endpoint,
            "cores": self.cores,
            "memory_bytes": self.memory,
            "lease_seconds": self.lease_seconds,
            "drain_seconds": self.drain_seconds,
            "kept_input_bytes": self.kept_input_bytes,
            "fork_server_settings": fork_server_settings,
        }


def load_config(path: str | None, **overrides: object) -> Config:
    """Load the file at `path`, if given, and apply the `overrides` that are not None."""
    return load_settings(Config, path, _drop_none_values(overrides))


def _get_state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
