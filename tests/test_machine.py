"""A container's limits, as either version of Linux's control groups states them."""

import pytest

from harness import machine

MB = 1 << 20
LAYOUTS = {
    "0::/pod/job": {
        "pod/cpu.max": "250000 100000",
        "pod/job/cpu.max": "max 100000",
        "pod/job/memory.max": 100 * MB,
        "pod/job/memory.stat": f"anon {30 * MB}\nfile {60 * MB}",
    },
    "4:memory:/job\n2:cpu,cpuacct:/job": {
        "cpu/cpu.cfs_quota_us": 250000,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/job/cpu.cfs_quota_us": -1,
        "cpu/job/cpu.cfs_period_us": 100000,
        "memory/job/memory.limit_in_bytes": 100 * MB,
        "memory/job/memory.stat": f"total_rss {30 * MB}\ntotal_cache {60 * MB}",
    },
}


@pytest.mark.parametrize("membership", LAYOUTS)
def test_the_tightest_limit_counts_and_cached_files_do_not(membership, tmp_path, monkeypatch):
    for name, content in (LAYOUTS[membership] | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.available_cores(), machine.available_memory()) == (2, 70 * MB)
