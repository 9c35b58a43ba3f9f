"""Spreads a model's calls over Ray workers.

Only the calls travel. Scheduling, the journal, rates and budgets stay in one process, so they hold exactly, and a
lost worker costs no more than a retry of the calls that it had in flight.
"""

import asyncio
import atexit
import hashlib
import os
import shutil
import site
import tempfile
from collections.abc import Callable
from pathlib import Path
from secrets import token_hex
from typing import Any, Self

from tracker.config import ModelConfig, ModelSpec
from tracker.errors import CallFailed, ModelUnavailable, TrackerError, UsageError
from tracker.models.base import NO_SESSION, NO_VARIABLES, Reply, Schema, TargetSession, Transport, Variables
from tracker.models.transports.choosing import open_transport
from tracker.records import OpenAIMessage
from tracker.records.runs import ABSENT
from tracker.workers.client import Reads

_START_WITHIN = 600


class _Worker:
    """Returns its errors, which Ray would otherwise wrap and write to its logs."""

    def __init__(self, config: ModelConfig, root: Path, code: str | None) -> None:
        self._config, self._root, self._code = config, root, code
        self._transport: Transport | None = None
        self._opening = asyncio.Lock()
        self._reads: Reads = []

    async def send_observed(self, *request: Any) -> tuple[Reply | TrackerError | None, Reads]:
        """The outcome, and what a Python function has read since the last one."""
        outcome = await self.send(*request)
        reads = self._reads.copy()
        self._reads.clear()
        return outcome, reads

    async def send(
        self,
        messages: list[OpenAIMessage] | None,
        variables: Variables,
        schema: Schema | None,
        session: TargetSession = NO_SESSION,
    ) -> Reply | TrackerError | None:
        """With no messages it only gets ready, as it must again after Ray has restarted it."""
        try:
            async with self._opening:
                if self._transport is None and _code(self._config, self._root) != self._code:
                    raise UsageError(f"A Ray node has other code than this machine at {self._root}. Copy it there.")
                self._transport = self._transport or await open_transport(self._config, self._root, self._reads.extend)
            if messages and schema:
                return await self._transport.send_with_schema(messages, variables, schema)
            return await self._transport.send(messages, variables, session) if messages else None
        except TrackerError as error:
            return error


class RayTransport(Transport):
    def __init__(
        self, config: ModelConfig, root: Path, workers: int | None, on_reads: Callable[[Reads], None] | None = None
    ) -> None:
        self._on_reads = on_reads
        self._ray = ray = _connect()
        count = workers or max(1, min(64, int(ray.cluster_resources().get("CPU", 1))))
        # Workers mostly wait, and each role has its own, so they reserve no CPU that another would queue for.
        options = {"num_cpus": 0, "max_restarts": -1, "max_concurrency": 4096, "scheduling_strategy": "SPREAD"}
        worker, code = ray.remote(**options)(_Worker), _code(config, root)
        self._in_flight = {worker.remote(config, root.absolute(), code): 0 for _ in range(count)}

    async def start(self) -> Self:
        try:
            async with asyncio.timeout(_START_WITHIN):
                await asyncio.gather(*(self._send(worker, None, {}, None, NO_SESSION) for worker in self._in_flight))
        except BaseException as error:
            await self.close()
            if not isinstance(error, TimeoutError | CallFailed):
                raise
            problem = f"Ray's workers did not start. Is the tracker installed on every node? {error}"
            raise ModelUnavailable(problem) from None
        return self

    async def send(
        self, messages: list[OpenAIMessage], variables: Variables = NO_VARIABLES, session: TargetSession = NO_SESSION
    ) -> Reply:
        return await self.send_with_schema(messages, variables, None, session)

    async def send_with_schema(
        self,
        messages: list[OpenAIMessage],
        variables: Variables,
        schema: Schema | None,
        session: TargetSession = NO_SESSION,
    ) -> Reply:
        worker = min(self._in_flight, key=self._in_flight.__getitem__)
        self._in_flight[worker] += 1
        try:
            reply: Reply = await self._send(worker, messages, dict(variables), schema, session)
            return reply
        finally:
            self._in_flight[worker] -= 1

    async def _send(self, worker: Any, *request: Any) -> Any:
        call = worker.send_observed.remote(*request)
        try:
            result, reads = await call
        except self._ray.exceptions.RayError as error:
            await asyncio.sleep(1)  # It stays the busiest meanwhile, so that calls go to the others.
            raise CallFailed(f"a Ray worker was lost: {type(error).__name__}", transient=True) from None
        except asyncio.CancelledError:
            self._ray.cancel(call)
            raise
        _require_same_modules(reads)
        if self._on_reads:
            self._on_reads(reads)
        if isinstance(result, TrackerError):
            raise result
        return result

    async def close(self) -> None:
        for worker in self._in_flight:
            self._ray.kill(worker)


def _code(config: ModelConfig, root: Path) -> str | None:
    """A node's replies are stored as this version's, so it must run this version's code."""
    if config.python is None or config.function:
        return None
    return ModelSpec.resolve(ModelConfig(python=config.python, watch=config.watch), root).version.fingerprint


def _require_same_modules(reads: Reads) -> None:
    """The same goes for the modules that it imports there."""
    for kind, name, *details in reads:
        if kind == "opened" and name.endswith(".py") and details[0]:
            path = Path(name)
            if details[0] != (hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ABSENT):
                raise UsageError(f"A Ray node has another {path} than this machine. Copy it there.")


def _connect() -> Any:
    """To the cluster at `RAY_ADDRESS`, or else to a new one on loopback that ends with this process."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"  # It takes SIGTERM for a crash.
    address = os.environ.get("RAY_ADDRESS")
    if not address:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this keeps Ray on loopback.
    try:
        import ray
    except ImportError:
        raise UsageError('The ray executor needs the ray extra: pip install ".[ray]" in a clone.') from None
    if not ray.is_initialized():
        try:
            if address:
                ray.init(address, log_to_driver=False, logging_level="ERROR")
            else:
                _start_cluster(ray)
        except Exception as error:  # Ray raises plain `Exception` when a node is slow to start.
            raise ModelUnavailable(f"Cannot reach Ray: {error}") from None
    return ray


def _start_cluster(ray: Any) -> None:
    """Even with usage statistics off, Ray asks cloud metadata services who hosts the machine, unless it finds
    ray_bootstrap_config.yaml in its home folder. So it gets a home with one, and its workers get the real home back.
    """
    home, real = Path(tempfile.mkdtemp(prefix="tracker-ray-")), str(Path.home())
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n", encoding="utf-8")
    # Ray would write the cluster's token under that home, where the workers do not look.
    (token := home / "token").write_text(token_hex(), encoding="utf-8")
    os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(token))
    variable = "USERPROFILE" if os.name == "nt" else "HOME"
    os.environ["PYTHONUSERBASE"], os.environ[variable] = site.getuserbase(), str(home)
    try:
        quiet = {"include_dashboard": False, "log_to_driver": False, "logging_level": "ERROR"}
        ray.init("local", runtime_env={"env_vars": {variable: real}}, **quiet)
    finally:
        os.environ[variable] = real
