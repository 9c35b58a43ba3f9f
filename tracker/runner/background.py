"""Does slow set-up while the calls wait for the network."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

from tracker.runner.schedule import Progress

_SWITCH_INTERVAL = 0.0002
"""By default a busy thread keeps the interpreter for 5 ms at a time, and each call would wait for it several times."""


@contextmanager
def meanwhile(work: Callable[[], object], progress: Progress, abandon: Callable[[], None]) -> Iterator[Progress]:
    """Start `work` with the first progress. If it fails, the next progress raises its error, which stops the calls.

    If the calls end in an error, `abandon` is to cut the work short where it can.
    """
    outcome: Future[object] = Future()
    interval = sys.getswitchinterval()

    def do() -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            sys.setswitchinterval(interval)

    thread = Thread(target=do, daemon=True)  # After Ctrl-C, nothing waits for work that goes on.

    def tell(task: str, done: int, total: int) -> None:
        if thread.ident is None:
            thread.start()
        elif outcome.done():
            outcome.result()
        progress(task, done, total)

    try:
        yield tell
    except BaseException:
        abandon()
        raise
    finally:
        if thread.is_alive() and not isinstance(sys.exception(), KeyboardInterrupt):
            thread.join()
    if outcome.done():
        outcome.result()
