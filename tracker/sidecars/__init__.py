"""Puts other cores to work: a sidecar is a process that holds one slow library, and runs the functions that use it.

Only the `tracker` command starts any. A program that calls the tracker may have set these libraries up in its own
process, so there they stay.
"""

import atexit
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracker.errors import SidecarLost

if TYPE_CHECKING:  # `tracker --help` need not wait for it.
    from tracker.sidecars.client import Sidecar

VALIDATION = "tracker.validation"
PROVIDERS = "tracker.models.providers"
STORE = "tracker.store.apart"

GC_THRESHOLD = (700_000, 20, 100)
"""The libraries make half a million long-lived objects as they load, and collecting among them takes seconds."""
MOST = 8
"""Of one module. More would make calls faster than the command can grade them."""
BUSY = 0.75
"""The share of a core above which calls start to queue."""

cores = 1
"""How many the command may use. With one, everything runs in this process."""
when_idle: list[Callable[[], object]] = []
"""What this process does while it would only wait for a sidecar."""

_running: dict[str, list["Sidecar"]] = {}


def allow() -> None:
    global cores
    if os.environ.get("TRACKER_SIDECARS") == "0":
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for module in (VALIDATION, PROVIDERS, STORE):
        atexit.register(stop, module)


def start(module: str) -> "list[Sidecar]":
    """The module's sidecars: at least one, unless its functions are to run in this process."""
    from tracker.sidecars.client import Sidecar

    alive = _running[module] = [sidecar for sidecar in _running.get(module, ()) if sidecar.is_alive]
    if cores > 1 and module not in sys.modules and not alive:
        alive.append(Sidecar(module))
    return alive


def stop(module: str) -> None:
    for sidecar in _running.pop(module, ()):
        sidecar.close()


def call(module: str, function: str, *arguments: Any) -> Any:
    if not (sidecars := start(module)):
        return getattr(import_module(module), function)(*arguments)
    future = sidecars[0].submit(function, arguments)
    while when_idle and not future.done():
        when_idle.pop(0)()
    return future.result()


async def ready(module: str) -> None:
    """Wait until a sidecar has imported the module, or has ended."""
    sidecars = start(module)
    if sidecars and not any(sidecar.ready.done() for sidecar in sidecars):
        with suppress(SidecarLost):
            await sidecars[0].run("__dir__", ())


async def spread(module: str, function: str, *arguments: Any) -> Any:
    """Await a function in the sidecar that has least to do. While all are busy, more are started."""
    from tracker.sidecars.client import Sidecar

    if not (sidecars := start(module)):
        result = getattr(import_module(module), function)(*arguments)
        return await result if isinstance(result, Awaitable) else result
    if len(sidecars) < min(cores, MOST) and all(sidecar.load > BUSY for sidecar in sidecars):
        sidecars.append(Sidecar(module))
    chosen = min(sidecars, key=lambda sidecar: (not sidecar.ready.done(), len(sidecar.waiting)))
    return await chosen.run(function, arguments)
