import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import entroscale
from entroscale._core.compile import inlined

CALLER = """
from entroscale._callee import step
from entroscale._core.compile import kernel

@kernel
def run(x):
    return step(x)
"""
CALLEE = """
from entroscale._core.compile import inlined

@inlined
def step(x):
    return x + {}
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package's helpers, with a kernel whose callee is in another file."""
    folder = tmp_path / "entroscale"
    folder.mkdir()
    (folder / "__init__.py").touch()
    core = Path(entroscale.__file__).parent / "_core"
    shutil.copytree(core, folder / "_core", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "_caller.py").write_text(CALLER)
    (folder / "_callee.py").write_text(CALLEE.format(1))
    return folder


def result_and_cache_hits(package, **environment):
    script = "from entroscale._caller import run; print(run(10), len(run.stats.cache_hits))"
    inherited = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", script], cwd=package.parent, env=inherited | environment
    )
    return tuple(map(int, printed.split()))


def test_the_cache_is_used_until_a_callee_changes(package):
    assert result_and_cache_hits(package) == (11, 0)
    assert result_and_cache_hits(package) == (11, 1)
    (package / "_callee.py").write_text(CALLEE.format(2))
    assert result_and_cache_hits(package) == (12, 0)


def test_kernels_run_where_no_folder_is_writable(package):
    # A file in a folder's place stops root too, as permissions would not.
    blocked = package / "__pycache__"
    blocked.touch()
    assert result_and_cache_hits(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (11, 0)


def test_the_cache_notices_a_constant_from_another_file(package):
    (package / "_callee.py").write_text("from entroscale._step import STEP" + CALLEE.format("STEP"))
    for step in 1, 22:
        (package / "_step.py").write_text(f"STEP = {step}")
        assert result_and_cache_hits(package) == (10 + step, 0)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-99], lambda b: b[:999] + b[1000:]])
def test_a_damaged_file_is_compiled_again(package, damage):
    result_and_cache_hits(package)
    (file,) = package.glob("__pycache__/*.nb?")
    file.write_bytes(damage(file.read_bytes()))
    assert result_and_cache_hits(package) == (11, 0)
    assert result_and_cache_hits(package) == (11, 1)


def test_a_failed_write_after_an_upgrade_leaves_no_old_code_in_use(package):
    result_and_cache_hits(package)
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    (package / "_callee.py").write_text(full_disk + CALLEE.format(2))
    assert result_and_cache_hits(package) == (12, 0)
    (package / "_callee.py").write_text(CALLEE.format(2))
    assert result_and_cache_hits(package) == (12, 0)
    assert len(list(package.glob("__pycache__/*"))) == 1


def test_a_kernel_is_known_to_be_compiled_before_it_is_loaded(package):
    script = "from entroscale import _caller, _core\n"
    script += "print(_core.kernel_cache.is_compiled(_caller.run))"
    own = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", script]
    assert subprocess.check_output(command, cwd=package.parent, env=own).strip() == b"False"
    result_and_cache_hits(package)
    assert subprocess.check_output(command, cwd=package.parent, env=own).strip() == b"True"


@pytest.mark.parametrize("is_collecting", [True, False])
def test_a_failed_compilation_leaves_the_garbage_collector_as_it_was(is_collecting):
    callee = inlined(lambda x: x.no_such_field)
    (gc.enable if is_collecting else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            numba.njit(lambda x: callee(x))(1)
        assert gc.isenabled() == is_collecting
    finally:
        gc.enable()
