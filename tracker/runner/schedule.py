"""All concurrent work is done by tasks on one event loop, a bounded number at a time."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from tracker.errors import BudgetSpent

Job = TypeVar("Job")
Result = TypeVar("Result")

_STOP_SECONDS = 10


async def map_concurrently(
    jobs: Sequence[Job],
    do: Callable[[Job], Awaitable[Result]],
    *,
    concurrency: int,
    tell: Callable[[int, int], None] = lambda done, total: None,
) -> list[Result]:
    """Results come in the order of the jobs. The first exception stops all the others and is raised.

    A spent budget lets the calls in flight finish first, since they are paid for.
    """
    results: dict[int, Result] = {}
    waiting = enumerate(jobs)
    stops: list[BudgetSpent] = []

    async def work() -> None:
        try:
            for number, job in waiting:
                results[number] = await do(job)
                tell(len(results), len(jobs))
        except BudgetSpent as error:
            stops.append(error)

    tell(0, len(jobs))
    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(concurrency, len(jobs))):
                tasks.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if stops:
        raise stops[-1]
    return [results[number] for number in range(len(jobs))]


def run_sync(work: Coroutine[Any, Any, Result]) -> Result:
    """Run async work from plain code. An interrupt cancels it, so no further call is made.

    The loop has a thread of its own, so it does not matter whether the caller's runs one, as a notebook's does.
    """
    outcome: Future[Result] = Future()

    async def run() -> None:
        try:
            outcome.set_result(await work)
        except BaseException as error:
            outcome.set_exception(error)

    task = asyncio.run_coroutine_threadsafe(run(), _event_loop(os.getpid()))
    try:
        while not wait([outcome], timeout=0.1).done:  # A signal that another thread gets wakes no waiting one.
            pass
    except BaseException:
        task.cancel()
        wait([outcome], _STOP_SECONDS)
        raise
    return outcome.result()


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a forked one has no thread to run its parent's."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # A task that raises one also hands it to its caller.
                loop.run_forever()

    threading.Thread(target=run, daemon=True).start()
    return loop
