"""Dying workers, with jobs that fit nothing."""

import os
import time
from concurrent.futures import Future
from dataclasses import dataclass

import dask
import distributed
import loky
import pytest
import xarray as xr

from xr21cm.study import running
from xr21cm.study.executors import Executor
from xr21cm.study.jobs import failure


def make_jobs(count, killer=None):
    # A local class is sent to workers whole, so they need not import this file.
    @dataclass
    class Job:
        key: str
        shape: int
        kills: bool
        failed = staticmethod(failure)

        def __call__(self):
            time.sleep(0.05)
            if self.kills:
                os._exit(1)
            return xr.Dataset(attrs={"key": self.key})

    return [Job(str(k), k % 3, k == killer) for k in range(count)]


def outcomes(results):
    return ["failed" if "failed" in each.attrs else each.attrs["key"] for each in results]


def test_a_local_fit_that_kills_its_worker_fails_alone():
    results = running.run_jobs(make_jobs(6, killer=2), workers=2)
    loky.get_reusable_executor(reuse=True).shutdown()
    assert outcomes(results) == ["0", "1", "failed", "3", "4", "5"]


def test_a_cluster_outlives_a_fit_that_kills_its_only_worker():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None) as cluster,
        distributed.Client(cluster),
    ):
        results = running.run_jobs(make_jobs(6, killer=2))
    assert outcomes(results) == ["0", "1", "failed", "3", "4", "5"]


@pytest.fixture
def client():
    with distributed.Client(
        processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None
    ) as one:
        yield one


def test_a_study_inside_a_task_does_not_wait_for_its_own_thread(client):
    results = client.submit(lambda: running.run_jobs(make_jobs(2))).result(timeout=60)
    assert outcomes(results) == ["0", "1"]


def test_an_empty_cluster_is_reported_and_waited_for(client, monkeypatch):
    client.cluster.scale(0)
    while client.nthreads():
        time.sleep(0.01)
    warned = []
    monkeypatch.setattr(running, "_PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(
        running.warnings, "warn", lambda text, *_, **__: warned.append(client.cluster.scale(1) or text)
    )
    assert outcomes(running.run_jobs(make_jobs(2))) == ["0", "1"]
    assert "no workers" in warned[0]


def test_a_worker_keeps_to_one_shape_while_any_is_left():
    order = []

    def submit(job):
        order.append(job.shape)
        future = Future()
        future.set_result(job)
        return future

    running._execute(make_jobs(9), Executor(submit, lambda: 1), lambda *_: None)
    assert order == [2, 2, 2, 1, 1, 1, 0, 0, 0]
