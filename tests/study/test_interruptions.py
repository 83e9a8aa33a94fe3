"""However a sweep is spread or disturbed, it ends with the table of an undisturbed run in one process."""

import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import loky
import psutil
import xarray as xr

SCRIPT = """
import pickle, xr21cm
print("started", flush=True)
observation, grid = pickle.loads(open("inputs.pickle", "rb").read())
observation.reach.sweep(**grid, store="fits", workers=2)
"""


def stored(folder):
    return list(folder.glob("[!.]*.nc"))


def wait_for_fits(folder, count, running):
    deadline = time.monotonic() + 300
    while len(stored(folder)) < count:
        assert running() and time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_script_picks_up_where_it_was(observation, grid, table, tmp_path):
    (tmp_path / "inputs.pickle").write_bytes(pickle.dumps((observation, grid)))
    (tmp_path / "unguarded.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "unguarded.py"], cwd=tmp_path, stdout=subprocess.PIPE) as script:
        try:
            wait_for_fits(tmp_path / "fits", 6, lambda: script.poll() is None)
            children = psutil.Process(script.pid).children()
        finally:
            script.kill()
        # The pipe closes only when every worker has left too.
        assert script.communicate(timeout=60)[0].split() == [b"started"]
    assert len(children) >= 2
    before = {path: path.stat().st_mtime_ns for path in stored(tmp_path / "fits")}
    assert len(before) < 12
    xr.testing.assert_identical(observation.reach.sweep(**grid, store=tmp_path / "fits", workers=1), table)
    assert len(stored(tmp_path / "fits")) == 12
    assert before == {path: path.stat().st_mtime_ns for path in before}


def sweep_and_kill(observation, grid, folder, victim, **options):
    with ThreadPoolExecutor(1) as thread:
        sweeping = thread.submit(observation.reach.sweep, **grid, store=folder, **options)
        wait_for_fits(folder, 2, lambda: not sweeping.done())
        psutil.Process(victim()).kill()
        assert len(stored(folder)) < 12
        return sweeping.result(timeout=300)


def test_a_killed_local_worker(observation, grid, table, tmp_path):
    def victim():
        return next(each.pid for each in psutil.Process().children() if "--process-name" in each.cmdline())

    result = sweep_and_kill(observation, grid, tmp_path, victim, workers=2)
    loky.get_reusable_executor(reuse=True).shutdown()
    xr.testing.assert_identical(result, table)


def test_a_killed_dask_worker(observation, grid, table, tmp_path):
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        result = sweep_and_kill(observation, grid, tmp_path, lambda: cluster.workers[0].pid)
        prefixes = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert "fit" in prefixes
    xr.testing.assert_identical(result, table)
