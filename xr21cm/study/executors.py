"""Where fits run: in this process, in processes on this machine, or on the active distributed client."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakSet

import dask
import loky
import xarray as xr

if TYPE_CHECKING:
    from distributed import Client

    from xr21cm.study.jobs import Job

_IDLE_SECONDS = 120
_MOST_TASKS = 1024  # whose results are awaited at once
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"], "1"),
    # By default loky replaces a worker that grows by 300 MB, which compiled code soon does.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1.5e9",
}


@dataclass(frozen=True)
class Executor:
    """How to start a job, how many can run at this moment, and the errors that mean a worker died."""

    submit: Callable[[Job], Future[xr.Dataset]]
    size: Callable[[], int]
    deaths: tuple[type[Exception], ...] = ()


def _run_here(job: Job) -> Future[xr.Dataset]:
    future: Future[xr.Dataset] = Future()
    future.set_result(job())
    return future


def _start_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


@contextlib.contextmanager
def _processes(count: int) -> Iterator[Executor]:
    """Fresh interpreters, which neither fork JAX nor import the user's script. They stay warm."""

    def pool() -> loky.ProcessPoolExecutor:
        return loky.get_reusable_executor(
            count,
            timeout=_IDLE_SECONDS,
            env=_WORKER_ENVIRONMENT,
            initializer=_start_worker,
            initargs=(os.getpid(),),
        )

    try:
        yield Executor(lambda job: pool().submit(job), lambda: count, (loky.BrokenProcessPool,))
    except BaseException:
        pool().shutdown(kill_workers=True)
        raise


@contextlib.contextmanager
def _cluster(client: Client) -> Iterator[Executor]:
    """No task names a worker: Distributed never places one whose worker died while no other was alive."""
    import distributed

    def size() -> int:
        if client.status != "running":
            raise ConnectionError("The Dask scheduler has gone")
        return sum(client.nthreads().values())

    def submit(job: Job) -> Future[xr.Dataset]:
        # The futures of the client's own executor never end if fetching a result fails.
        tasks.add(task := client.submit(job, key=f"fit-{uuid.uuid4().hex}"))
        return waiters.submit(task.result)

    tasks: WeakSet[distributed.Future] = WeakSet()
    with ThreadPoolExecutor(_MOST_TASKS) as waiters:
        try:
            # Restarting a cluster cancels its tasks.
            yield Executor(submit, size, (distributed.KilledWorker, CancelledError))
        finally:
            if client.status == "running":
                client.cancel(list(tasks))


def _is_dask_task() -> bool:
    from distributed import get_worker

    try:
        return get_worker() is not None
    except ValueError:
        return False


def executor_for(workers: int | None, jobs: int) -> contextlib.AbstractContextManager[Executor]:
    """The active client, or else `workers` processes: by default one for each core."""
    import jax

    scheduler = dask.base.get_scheduler()
    client = getattr(scheduler, "__self__", None)
    here = contextlib.nullcontext(Executor(_run_here, lambda: 1))
    if client is not None and hasattr(client, "get_executor"):
        # Tasks that waited for tasks of their own could hold every thread of the cluster.
        return here if _is_dask_task() else _cluster(client)
    # Processes that shared one GPU would each claim most of its memory.
    serial = scheduler is dask.get or jax.default_backend() != "cpu"
    count = workers or (1 if serial else loky.cpu_count())
    # A daemon, as a worker of multiprocessing.Pool is, may start no process.
    return here if count == 1 or multiprocessing.current_process().daemon else _processes(min(count, jobs))
