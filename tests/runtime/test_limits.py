import subprocess
import sys

import pytest

from javelina.runtime import limits, memory

FREE = 8_192_000_000
VERSION_2 = "0::/slurm/job/step\n"
VERSION_1 = "5:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n1:name=systemd:/\n0::/\n"


@pytest.fixture
def system(monkeypatch, tmp_path):
    """Writes the files of a simulated system, and has them read in place of this one's."""
    monkeypatch.setattr(limits, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)

    def write(groups, files):
        meminfo = "MemTotal: 9000000 kB\nMemAvailable:  8000000 kB\n"
        for name, text in {"proc/self/cgroup": groups, "proc/meminfo": meminfo, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    limits._counted_cores.cache_clear()
    yield write
    limits._counted_cores.cache_clear()


@pytest.mark.parametrize(
    ("groups", "files", "available"),
    [
        ("0::/\n", {"memory.max": "max\n", "memory.stat": "anon 5"}, FREE),
        ("0::/\n", {"memory.max": "9000000000000\n", "memory.stat": "anon 5"}, FREE),
        ("0::/\n", {"memory.max": "4000\n", "memory.stat": "file 9\nanon_thp 7\nanon 3000"}, 1000),
        ("0::/\n", {"memory.max": "90\n", "memory.stat": "anon 5\nshmem_thp 1\nshmem 60"}, 25),
        ("0::/\n", {"memory.max": "4000\n"}, 4000),
        (VERSION_2, {"slurm/job/step/memory.max": "max\n", "slurm/job/memory.max": "70\n"}, 70),
        (VERSION_2, {"slurm/job/step/memory.max": "60\n", "slurm/memory.max": "70\n"}, 60),
        (VERSION_2, {"other/memory.max": "60\n"}, FREE),
        (
            VERSION_1,
            {
                "memory/slurm/job/memory.limit_in_bytes": "500\n",
                "memory/slurm/job/memory.stat": "rss 1\ntotal_rss 150\ntotal_shmem 50\n",
            },
            300,
        ),
        (VERSION_1, {"memory/memory.limit_in_bytes": "500\n"}, 500),  # as a container sees it
    ],
)
def test_the_tightest_group_offers_its_quota_less_what_it_holds(system, groups, files, available):
    system(groups, files)
    assert limits.available_memory() == available
    with pytest.raises(MemoryError, match=r"This job needs about 12.5 GB .*\. Use fewer rows\.$"):
        memory.require_memory(12.5e9, "This job", "Use fewer rows.")


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        (VERSION_2, {"slurm/job/step/cpu.max": "max 100000\n"}, 8),
        (VERSION_2, {"slurm/job/cpu.max": "250000 100000\n"}, 3),
        (VERSION_2, {"slurm/cpu.max": "1000 100000\n"}, 1),
        (VERSION_1, {"cpu/slurm/cpu.cfs_quota_us": "-1\n", "cpu/slurm/cpu.cfs_period_us": "5"}, 8),
        (VERSION_1, {"cpu/slurm/cpu.cfs_quota_us": "10\n", "cpu/slurm/cpu.cfs_period_us": "5"}, 2),
    ],
)
def test_the_core_count_heeds_the_same_groups(system, groups, files, cores):
    system(groups, files)
    assert limits.usable_cores() == cores


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are read from /proc")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_ulimit_is_heeded(limit):
    script = f"""
import resource
from javelina.runtime.limits import available_memory
resource.setrlimit(resource.{limit}, (1 << 30, 1 << 30))
before = available_memory()
held = bytearray(1 << 28)
print(before, available_memory())
"""
    before, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert 1 << 28 < before < 1 << 30
    assert before - after == pytest.approx(1 << 28, rel=0.02)
