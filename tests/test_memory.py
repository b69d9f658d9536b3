import pytest

from entroscale._core.memory import cgroup_limits


@pytest.mark.parametrize(
    ("line", "top", "name", "none"),
    [
        ("0::/slurm/job_7/step_0", "", "memory.max", "max"),
        ("4:memory:/slurm/job_7/step_0", "memory", "memory.limit_in_bytes", str(2**63 - 4096)),
    ],
)
def test_a_limit_on_the_jobs_own_group_is_found(tmp_path, line, top, name, none):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:pids:/\n{line}\n")
    limits = {"": none, "slurm/job_7": "4096", "slurm/job_7/step_0": none, "slurm/job_8": "1"}
    for group, limit in limits.items():
        folder = tmp_path / "sys/fs/cgroup" / top / group
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(limit + "\n")
    assert min(cgroup_limits(tmp_path)) == 4096


def test_a_system_without_groups_has_no_limit(tmp_path):
    assert list(cgroup_limits(tmp_path)) == []
