"""Does slow set-up while the calls wait for the network."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from tracker.runner.schedule import Progress

_SWITCH_INTERVAL = 0.0002
"""By default a busy thread keeps the interpreter for 5 ms at a time, and each call would wait for it several times."""


@contextmanager
def meanwhile(work: Callable[[], object], progress: Progress, abandon: Callable[[], None]) -> Iterator[Progress]:
    """Start `work` with the first progress. If it fails, the next progress raises its error, which stops the calls.

    If the calls end in an error, `abandon` is to cut the work short where it can.
    """
    started: list[Future[object]] = []
    interval = sys.getswitchinterval()

    def tell(task: str, done: int, total: int) -> None:
        if not started:
            sys.setswitchinterval(_SWITCH_INTERVAL)
            started.append(thread.submit(work))
            started[0].add_done_callback(lambda _: sys.setswitchinterval(interval))
        elif started[0].done():
            started[0].result()
        progress(task, done, total)

    thread = ThreadPoolExecutor(1)
    try:
        yield tell
    except BaseException:
        abandon()
        raise
    finally:  # After Ctrl-C the message need not wait for work that goes on.
        thread.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt))
    for future in started:
        future.result()
