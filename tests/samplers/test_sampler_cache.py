"""The cache of compiled programs: used when it is right, and harmless when it is not."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from xr21cm.samplers import cache, compiling

FRESH = """
import sys, jax, jax.numpy as jnp, numpy as np
from xr21cm.samplers.compiling import compiled
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: print(event))
print(compiled(lambda x: jnp.linalg.cholesky(x))(np.eye(2) * 9)[0, 0])
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XR21CM_CACHE", str(tmp_path))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    theirs = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)
    yield tmp_path / "programs"
    jax.config.update("jax_compilation_cache_dir", theirs)


def doubled(factor=2.0):
    return compiling.compiled(lambda x: x * factor)(np.float32(3))


def test_a_second_process_compiles_nothing(folder):
    first, second = (subprocess.check_output([sys.executable, "-c", FRESH], text=True) for _ in range(2))
    assert "backend_compile" in first and "backend_compile" not in second
    assert first.split()[-1] == second.split()[-1] == "3.0"


def test_a_changed_constant_gets_its_own_program(folder):
    assert [doubled(2.0), doubled(5.0), doubled(2.0)] == [6, 15, 6]
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "damage", [lambda old: old[:-9], lambda old: old[:99] + b"?" + old[100:], lambda _: b""]
)
def test_a_damaged_file_is_replaced(folder, damage):
    doubled()
    (path,) = folder.iterdir()
    path.write_bytes(broken := damage(path.read_bytes()))
    assert doubled() == 6 and path.read_bytes() != broken


def test_the_oldest_files_go_first(folder, monkeypatch):
    doubled()
    (old,) = folder.iterdir()
    os.utime(old, (0, 0))
    monkeypatch.setattr(cache, "MAX_BYTES", 1.5 * old.stat().st_size)
    doubled(7.0)
    assert len(list(folder.iterdir())) == 1 and not old.exists()


def test_a_folder_that_others_can_write_to_or_that_cannot_be_made_is_not_used(folder, monkeypatch):
    folder.mkdir()
    folder.chmod(0o777)
    assert doubled() == 6 and not list(folder.iterdir())
    (folder / "file").touch()
    monkeypatch.setenv("XR21CM_CACHE", str(folder / "file"))
    assert doubled() == 6


def test_a_launch_waits_for_other_threads_when_they_could_fill_the_cores(monkeypatch):
    monkeypatch.setattr(compiling, "_CORES", 2)

    @compiling.compiled
    def slow(x):
        return jax.lax.fori_loop(0, 3000, lambda _, x: jax.lax.sin(2 * x + 1), x)

    with ThreadPoolExecutor(1) as other:
        first = other.submit(slow.launch, np.ones(10_000, np.float32)).result()
        assert not first.is_ready()
        second = slow.launch(np.ones(10_000, np.float32))
    assert first.is_ready() and not second.is_ready()
