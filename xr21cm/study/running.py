"""Jobs as Dask tasks: in processes on this machine, or on the active distributed client."""

import contextlib
import itertools
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import jax
import loky
import xarray as xr
from dask.callbacks import Callback
from tqdm import tqdm

from xr21cm.io.files import PathLike
from xr21cm.study.jobs import Job, failure, whole_number
from xr21cm.study.store import Store

Deliver = Callable[[Job, xr.Dataset], None]

_IDLE_SECONDS = 120
_SETTLING_FITS = 8  # fits that share compiled code end in bursts, so fewer give no rate
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"], "1")
_WORKER_GROWTH_BYTES = 1_500_000_000


class FitBar(tqdm):
    """Counts fits. Its estimate leaves out the wait for the first, which is mostly start-up and compiling."""

    _first: tuple[float, float] | None = None  # the count and the seconds when the first fit ended

    def __init__(self, **options: Any) -> None:
        super().__init__(unit="fit", smoothing=0, **options)

    def update(self, n: float | None = 1) -> bool | None:
        if self._first is None and not self.disable:
            self._first = self.n + n, self.format_dict["elapsed"]
        return super().update(n)

    @property
    def format_dict(self) -> Any:
        shown = super().format_dict
        count, seconds = self._first or (self.n, 0)
        count, seconds = self.n - count, shown["elapsed"] - seconds
        settled = seconds > 0 and count >= min(_SETTLING_FITS, (self.total or 0) / 2)
        # tqdm shows a rate of zero as "?".
        return {**shown, "rate": count / seconds if settled else 0}


def progress_bar(progress: Any, total: int | None) -> Any:
    """A context with a bar that counts fits. A bar that the caller made is used as it is."""
    if isinstance(progress, tqdm):
        return contextlib.nullcontext(progress)
    hidden = None if progress is None else not progress
    return FitBar(total=total, disable=hidden, leave=False)


def run_jobs(
    jobs: Sequence[Job], store: PathLike | None = None, workers: int | None = None, progress: Any = None
) -> list[xr.Dataset]:
    """The result of each job: from the store if it is there, and else stored as soon as it finishes."""
    if workers is not None:
        whole_number("workers", workers)
    kept = Store(store)
    results = {job.key: found for job in jobs if (found := kept.get(job.key)) is not None}
    waiting = list({job.key: job for job in jobs if job.key not in results}.values())
    waiting.sort(key=lambda job: job.shape, reverse=True)
    with progress_bar(progress, len(jobs)) as bar:
        if bar.total:
            # Stored fits take no time, so they would spoil the estimate.
            bar.total -= len(jobs) - len(waiting)

        def deliver(job: Job, result: xr.Dataset) -> None:
            if job.key not in results:
                kept.put(job.key, result)
                results[job.key] = result
                bar.update()

        if waiting:
            _run(waiting, workers, deliver)
    return [results[job.key] for job in jobs]


def _run(jobs: list[Job], workers: int | None, deliver: Deliver) -> None:
    chosen = dask.base.get_scheduler()
    client = getattr(chosen, "__self__", None)
    if hasattr(client, "scheduler_info"):
        _on_cluster(client, jobs, deliver)
        return
    # Processes that shared one GPU would each claim most of its memory.
    count = workers or (loky.cpu_count() if jax.default_backend() == "cpu" else 1)
    if workers is None and chosen is not None:
        _compute(jobs, count, chosen, deliver)
    elif count == 1:
        _compute(jobs, count, "synchronous", deliver)
    else:
        _in_processes(jobs, count, deliver)


def _chains(jobs: list[Job], workers: int) -> Iterator[list[Job]]:
    """Runs of jobs that share compiled code, short enough to keep every worker busy to the end."""
    length = max(-(-len(jobs) // (2 * workers)), min(4, -(-len(jobs) // workers)))
    for _, alike in itertools.groupby(jobs, lambda job: job.shape):
        group = list(alike)
        yield from (group[start : start + length] for start in range(0, len(group), length))


def _compute(
    jobs: list[Job], workers: int, scheduler: Any, deliver: Deliver, running: set[str] | None = None
) -> None:
    """Run on a local scheduler. Jobs wait in chains, so the worker that frees up takes the next alike."""
    tasks, by_key = [], {f"fit-{job.key}": job for job in jobs}
    running = set() if running is None else running
    for chain in _chains(jobs, workers):
        task = None
        for job in chain:
            task = dask.delayed(job.__call__, name="fit")(task, dask_key_name=f"fit-{job.key}")
            tasks.append(task)

    def started(key: Any, *_: Any) -> None:
        if key in by_key:
            running.add(by_key[key].key)

    def finished(key: Any, result: Any, *_: Any) -> None:
        if key in by_key:
            running.discard(by_key[key].key)
            deliver(by_key[key], result)

    with Callback(pretask=started, posttask=finished):
        results = dask.compute(*tasks, scheduler=scheduler, optimize_graph=False)
    for task, result in zip(tasks, results, strict=True):
        finished(task.key, result)


def _start_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    # loky replaces a worker that grows by 300 MB, which compiled code soon does.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = _WORKER_GROWTH_BYTES


def _in_processes(jobs: list[Job], workers: int, deliver: Deliver) -> None:
    """Run in fresh interpreters, which neither fork JAX nor import the user's script. They stay warm."""
    done: set[str] = set()

    def note(job: Job, result: xr.Dataset) -> None:
        deliver(job, result)
        done.add(job.key)

    def attempt(some: list[Job]) -> set[str]:
        """The keys of the jobs that were under way if a worker died."""
        pool = loky.get_reusable_executor(
            min(workers, len(jobs)),
            timeout=_IDLE_SECONDS,
            env=_ONE_THREAD,
            initializer=_start_worker,
            initargs=(os.getpid(),),
        )
        running: set[str] = set()
        try:
            _compute(some, workers, pool, note, running)
        except loky.BrokenProcessPool:
            return running
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        return set()

    while left := [job for job in jobs if job.key not in done]:
        suspects = attempt(left)
        for job in left:
            if job.key in suspects and attempt([job]):
                note(job, failure("its worker died twice, perhaps for lack of memory"))


def _dealt(jobs: list[Job], workers: list[str]) -> list[tuple[Job, str | None]]:
    """Each job with the worker that its chain prefers. They take turns, so that none starts by stealing."""
    queues: dict[str | None, list[Job]] = {worker: [] for worker in workers} or {None: []}
    for chain in _chains(jobs, len(queues)):
        min(queues.values(), key=lambda queue: sum(1 + job.with_signal for job in queue)).extend(chain)
    turns = itertools.zip_longest(*queues.values())
    return [(job, worker) for turn in turns for job, worker in zip(turn, queues, strict=True) if job]


def _on_cluster(client: Any, jobs: list[Job], deliver: Deliver) -> None:
    """Idle workers and new ones take jobs from the others."""
    from distributed import KilledWorker, as_completed

    futures: dict[Any, Job] = {}
    try:
        for job, worker in _dealt(jobs, list(client.nthreads())):
            hint = {"workers": [worker], "allow_other_workers": True} if worker else {}
            futures[client.submit(job, key=f"fit-{uuid.uuid4().hex}", priority=-len(futures), **hint)] = job
        for future in as_completed(futures):
            try:
                result = future.result()
            except KilledWorker:
                result = failure("its worker died several times, perhaps for lack of memory")
            deliver(futures.pop(future), result)
            future.release()
    finally:
        client.cancel(list(futures))
