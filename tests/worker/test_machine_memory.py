"""Workers that share a machine or a cgroup stay within it together."""

import pytest

from portfolio.worker import machine_memory
from portfolio.worker.limits import compute_shared_budget
from portfolio.worker.machine_memory import MemoryDomain, measure_memory_domains
from portfolio.worker.usage import get_usable_memory
from tests.support.processes import FAULTY_ENGINES, ProcessTree, run_cli_json

MIB = 1 << 20


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{text}\n")


@pytest.mark.parametrize(
    "files",
    [
        {
            "membership": "0::/slice/job",
            "slice/job/memory.max": "max",
            "slice/memory.max": 1000,
            "slice/memory.current": 900,
            "slice/memory.stat": "anon 600\nactive_file 100\ninactive_file 200",
        },
        {
            "membership": "5:cpu:/other\n4:memory:/docker/container\n0::/",
            "memory/memory.limit_in_bytes": 1000,
            "memory/memory.usage_in_bytes": 900,
            "memory/memory.stat": "inactive_file 1\ntotal_active_file 100\ntotal_inactive_file 200",
        },
    ],
)
def test_enclosing_cgroup_limits_memory(tmp_path, monkeypatch, files):
    write_files(tmp_path, files)
    monkeypatch.setattr(machine_memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine_memory, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    assert list(measure_memory_domains())[1:] == [MemoryDomain(1000, 400)]
    assert get_usable_memory() == 1000


@pytest.mark.parametrize(
    ("used", "available", "worker_budget", "fits"),
    [
        (800, 110, 800, True),
        (950, 30, 950, True),
        (10, 20, 800, True),
        (400, 110, 800, True),
        (450, 90, 800, False),
        (60, 40, 800, False),
    ],
)
def test_shared_budget_keeps_reserve(used, available, worker_budget, fits):
    domains = [MemoryDomain(4000, 3000), MemoryDomain(1000, available)]
    assert (used <= compute_shared_budget(domains, used, worker_budget)) == fits


def test_private_daemon_reports_memout_when_other_processes_fill_cgroup():
    with ProcessTree({"faulty": FAULTY_ENGINES}) as tree:
        files = {
            "membership": "0::/",
            "memory.max": 1000 * MIB,
            "memory.current": 950 * MIB,
            "memory.stat": "anon 0",
            "site/sitecustomize.py": "from pathlib import Path\n"
            "from portfolio.worker import machine_memory\n"
            f"machine_memory.CGROUP_ROOT = Path('{tree.directory}')\n"
            f"machine_memory.CGROUP_MEMBERSHIP = Path('{tree.directory}/membership')",
        }
        write_files(tree.directory, files)
        exit_code, result = run_cli_json(
            "solve", "-", "--engines", "memory-leak", "--timeout", 60, stdin=b"1 2 0\n", env=tree.env
        )
    assert (exit_code, result["status"]) == (4, "memout")
    assert "other processes use the rest of the memory" in result["message"]
