"""Running jobs: each once, stored as it ends, and in an order that reuses compiled code."""

import contextlib
import warnings
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from time import monotonic
from typing import Any

import xarray as xr
from tqdm import tqdm

from xr21cm.core.errors import whole_number
from xr21cm.io.files import PathLike
from xr21cm.study.executors import Executor, executor_for
from xr21cm.study.jobs import Job
from xr21cm.study.store import Store

_SETTLING_FITS = 8  # fits that share compiled code end in bursts, so fewer give no rate
_POLL_SECONDS = 1  # between looks for new workers
_PATIENCE_SECONDS = 60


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
    def format_dict(self) -> dict[str, Any]:
        shown = super().format_dict
        count, seconds = self._first or (self.n, 0)
        count, seconds = self.n - count, shown["elapsed"] - seconds
        settled = seconds > 0 and count >= min(_SETTLING_FITS, (self.total or 0) / 2)
        # tqdm shows a rate of zero as "?".
        return {**shown, "rate": count / seconds if settled else 0}


def progress_bar(progress: bool | tqdm | None, total: int | None) -> contextlib.AbstractContextManager[tqdm]:
    """A context with a bar that counts fits. A bar that the caller made is used as it is."""
    if isinstance(progress, tqdm):
        return contextlib.nullcontext(progress)
    hidden = None if progress is None else not progress
    return FitBar(total=total, disable=hidden, leave=False)


def run_jobs(
    jobs: Sequence[Job],
    store: PathLike | None = None,
    workers: int | None = None,
    progress: bool | tqdm | None = None,
) -> list[xr.Dataset]:
    """The result of each job: from the store if it is there, and else stored as soon as it finishes."""
    if workers is not None:
        whole_number("workers", workers)
    kept = Store(store)
    results = {job.key: found for job in jobs if (found := kept.get(job.key)) is not None}
    waiting = list({job.key: job for job in jobs if job.key not in results}.values())
    with progress_bar(progress, len(jobs)) as bar:
        if bar.total:
            # Stored fits take no time, so they would spoil the estimate.
            bar.total -= len(jobs) - len(waiting)

        def deliver(job: Job, result: xr.Dataset) -> None:
            kept.put(job.key, result)
            results[job.key] = result
            bar.update()

        if waiting:
            with executor_for(workers, len(waiting)) as executor:
                # A death takes innocent jobs with it, so each suspect is tried again on its own.
                for suspect in _execute(waiting, executor, deliver):
                    if _execute([suspect], executor, deliver):
                        deliver(
                            suspect, suspect.failed("it kept killing its worker, perhaps for lack of memory")
                        )
    return [results[job.key] for job in jobs]


def _next_job(waiting: dict[Hashable, deque[Job]], running: Iterable[Job], finished: list[Job]) -> Job:
    """Take a job like one just finished, whose worker is the free one. Or else join the longest queue."""
    shape: Hashable = finished.pop(0).shape if finished else None
    if shape not in waiting:
        busy = Counter[Hashable](job.shape for job in running)
        shape = max(waiting, key=lambda each: len(waiting[each]) / (1 + busy[each]))
    job = waiting[shape].popleft()
    if not waiting[shape]:
        del waiting[shape]
    return job


def _execute(jobs: list[Job], executor: Executor, deliver: Callable[[Job, xr.Dataset], None]) -> list[Job]:
    """Keep one job on each worker until all have ended. Returns those that were lost with a worker."""
    waiting: dict[Hashable, deque[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.shape, reverse=True):
        waiting.setdefault(job.shape, deque()).append(job)
    running: dict[Future[xr.Dataset], Job] = {}
    finished: list[Job] = []
    lost, staffed = [], monotonic()
    while waiting or running:
        if size := executor.size():
            staffed = monotonic()
        elif monotonic() - staffed > _PATIENCE_SECONDS:
            warnings.warn("The Dask cluster has no workers. The fits go on when one joins.", stacklevel=4)
            staffed = float("inf")
        while waiting and len(running) < max(size, 1):
            job = _next_job(waiting, running.values(), finished)
            try:
                running[executor.submit(job)] = job
            except executor.deaths:
                lost.append(job)
        finished.clear()
        for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
            finished.append(job := running.pop(future))
            try:
                deliver(job, future.result())
            except executor.deaths:
                lost.append(job)
    return lost
