"""Works through many jobs, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tracker.errors import BudgetSpent, StoreError, TrackerError
from tracker.models import release_connections

Job = TypeVar("Job")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and how much there is."""


def silent(task: str, done: int, total: int) -> None:
    pass


async def work_through(
    jobs: Sequence[Job],
    do: Callable[[Job], Awaitable[Result]],
    *,
    concurrency: int,
    tell: Callable[[int, int], None],
) -> list[Result]:
    """Results come in the order of the jobs. The first exception stops all the others and is raised.

    A spent budget or a failed store lets the calls in flight finish first, since they are paid for.
    """
    results: dict[int, Result] = {}
    waiting = enumerate(jobs)
    stops: list[TrackerError] = []

    async def worker() -> None:
        for number, job in waiting:
            try:
                results[number] = await do(job)
                tell(len(results), len(jobs))
            except (BudgetSpent, StoreError) as error:
                stops.append(error)
                return

    tell(0, len(jobs))
    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(concurrency, len(jobs))):
                workers.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if stops:
        raise stops[-1]
    return [results[number] for number in range(len(jobs))]


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    """Run async work from plain code, also in a notebook, whose own event loop is already running."""

    async def main() -> Result:
        try:
            return await work
        finally:
            await release_connections()

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, main()).result()
    return asyncio.run(main())
