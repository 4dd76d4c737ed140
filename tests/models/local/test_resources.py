import pytest

from handrail.models.local import resources

V2 = {
    "proc/self/cgroup": "0::/pod/app\n",
    "sys/fs/cgroup/pod/app/memory.max": "max\n",
    "sys/fs/cgroup/pod/memory.max": "1000\n",
    "sys/fs/cgroup/pod/memory.current": "700\n",
    "sys/fs/cgroup/pod/memory.stat": "anon 500\ninactive_file 200\n",
}
V1 = {
    "proc/self/cgroup": "5:cpu:/docker/abc\n4:memory:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "700\n",
    "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 200\n",
}


@pytest.mark.parametrize("files", [V1, V2])
def test_a_containers_limit_counts_and_its_file_cache_is_free(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert resources.free_memory(tmp_path) == 500


def test_without_cgroups_the_systems_figure_holds(tmp_path):
    assert resources.free_memory(tmp_path) > 1e6


@pytest.mark.parametrize(
    ("controller", "files", "limited"),
    [
        ("", {"cpu.max": "150000 100000"}, True),
        ("", {"cpu.max": "max 100000"}, False),
        ("cpu,cpuacct", {"cpu.cfs_quota_us": "50000", "cpu.cfs_period_us": "100000"}, True),
        ("cpu,cpuacct", {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_the_cores_are_those_that_the_process_and_its_container_may_use(
    tmp_path, monkeypatch, controller, files, limited
):
    monkeypatch.setattr(resources.psutil, "cpu_count", lambda logical: 64)
    monkeypatch.setattr(resources.psutil.Process, "cpu_affinity", lambda self: [0, 1, 2], raising=False)
    monkeypatch.setattr(resources.sys, "platform", "linux")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"0:{controller}:/box\n")
    (group := tmp_path / "sys/fs/cgroup" / controller / "box").mkdir(parents=True)
    for name, text in files.items():
        (group / name).write_text(text)
    assert resources.cores(tmp_path) == (1 if limited else 3)
