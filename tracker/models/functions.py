"""A function of a team's code, called in a process of its own.

The process keeps two versions of one module apart, lets the code use its own interpreter, and keeps its
printing out of the tracker's output.
"""

import asyncio
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from tracker import ci_log, secrets
from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError
from tracker.models import wire
from tracker.models.base import NO_VARIABLES, Message, Reply, Transport, Variables, system_text
from tracker.models.failures import parse_body

_WORKER = Path(__file__).with_name("worker.py")
_LONGEST_LINE = 256 * 2**20
_LONGEST_LOAD = 600


class Function:
    def __init__(self, reference: str, root: Path, interpreter: str | None = None) -> None:
        if not all(reference.rpartition(":")):
            raise UsageError(f"{reference} should name a module and a function, such as app.bot:reply.")
        self.reference = reference
        self._root = root
        is_path = interpreter and Path(interpreter).name != interpreter
        self._interpreter = str(root.absolute() / str(interpreter)) if is_path else interpreter or sys.executable
        self._starting = asyncio.Lock()
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._process: asyncio.subprocess.Process | None = None
        self._listener: asyncio.Task[None] | None = None
        self._relay: asyncio.Task[None] | None = None
        self._parameters: dict[str, str] = {}

    async def parameters(self) -> dict[str, str]:
        """The function's parameters and their annotations. Starts its process, also after a crash."""
        async with self._starting:
            if self._listener is None or self._listener.done():
                await self._start()
        return self._parameters

    async def _start(self) -> None:
        await self.close()
        pipe = asyncio.subprocess.PIPE
        command = (self._interpreter, str(_WORKER), self.reference, str(wire.MAX_REPLY_BYTES))
        try:
            self._process = await asyncio.create_subprocess_exec(
                *command, cwd=self._root, stdin=pipe, stdout=pipe, stderr=pipe, limit=_LONGEST_LINE
            )
        except OSError as error:
            raise UsageError(f"Cannot start the interpreter {self._interpreter}: {error.strerror}.") from None
        assert self._process.stdout and self._process.stderr
        self._relay = asyncio.create_task(_relay(self._process.stderr))
        try:
            line = await asyncio.wait_for(self._process.stdout.readline(), _LONGEST_LOAD)
            greeting = json.loads(line or '{"error": "its process ended"}')
        except TimeoutError:
            greeting = {"error": f"its import did not end within {_LONGEST_LOAD} s"}
        except ValueError:
            greeting = {"error": f"{self._interpreter} wrote something of its own first. Name Python itself."}
        if "error" in greeting:
            raise UsageError(f"Cannot load {self.reference} from {self._root}: {greeting['error']}")
        self._parameters = greeting["parameters"]
        self._listener = asyncio.create_task(self._listen(self._process.stdout))

    async def _listen(self, lines: asyncio.StreamReader) -> None:
        async for line in lines:
            message = json.loads(line)
            if (future := self._waiting.get(message["id"])) and not future.done():
                future.set_result(message)
        for future in self._waiting.values():
            if not future.done():
                future.set_result({"error": "its process ended"})

    async def call(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """`{"result": ...}`, or `{"error": ...}` if it raised, with the response of an HTTP error."""
        await self.parameters()
        assert self._process and self._process.stdin
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._process.stdin.write(json.dumps({"id": number, "args": args, "kwargs": kwargs}).encode() + b"\n")
        try:
            outcome = await self._waiting[number]
        finally:
            del self._waiting[number]
        return outcome | {"error": wire.TOO_LARGE} if "too_large" in outcome else outcome

    async def close(self) -> None:
        if self._process:
            if self._process.returncode is None and not (self._process.stdout and self._process.stdout.at_eof()):
                self._process.kill()
            await self._process.wait()
        if self._listener:
            self._listener.cancel()
        if self._relay:
            await asyncio.wait([self._relay], timeout=1)
            self._relay.cancel()


async def _relay(printed: asyncio.StreamReader) -> None:
    """What the team's code prints goes to standard error, without secrets or CI commands, also in a Python program."""
    async for line in printed:
        sys.stderr.write(ci_log.escape_commands(secrets.scrub_error(line.decode(errors="replace"))))


class PythonTransport(Transport):
    """Gives the function the conversation if its first parameter asks for one, and otherwise the prompt."""

    def __init__(self, config: ModelConfig, root: Path) -> None:
        self._config = config
        self._function = Function(config.python or "", root, config.interpreter)

    async def ready(self) -> None:
        await self._function.parameters()

    async def send(self, messages: list[Message], variables: Variables = NO_VARIABLES) -> Reply:
        parameters = await self._function.parameters()
        argument, keywords = self._arguments(parameters, messages)
        offered = {**variables, "variables": dict(variables)}
        keywords = {
            name: offered[key] for name in list(parameters)[1:] for key in (name.lower(), name) if key in offered
        } | keywords
        outcome = await self._function.call(argument, **keywords)
        if "status" in outcome:  # An SDK's error inside the team's code.
            body = {"message": outcome["error"], "code": outcome["code"], "detail": parse_body(outcome["body"])}
            known = {name: value for name, value in body.items() if value}
            return wire.read_failure(outcome["status"], known, outcome["headers"], messages)
        if "error" in outcome:
            raise CallFailed(outcome["error"], transient="too_large" not in outcome)
        return wire.read_result(outcome["result"], messages)

    def _arguments(self, parameters: dict[str, str], messages: list[Message]) -> tuple[Any, dict[str, Any]]:
        name = self._function.reference
        if not parameters:
            raise UsageError(f"{name} should take the prompt, or `messages`, as its first parameter.")
        first, annotation = next(iter(parameters.items()))
        keywords = dict(self._config.params)
        if "tools" in keywords and not parameters.keys() & {"tools", "**"}:
            raise UsageError(f"{name} would never see the tools. Let it take `tools`, or remove them.")
        if (system := system_text(messages)) and "system_prompt" in parameters:
            keywords["system_prompt"] = system
        if first in ("messages", "msgs", "conversation") or "list" in annotation.lower():
            return messages, keywords
        if system and "system_prompt" not in keywords:
            raise UsageError(f"{name} would never see the system prompt. Let it take `messages` or `system_prompt`.")
        if sum(message["role"] != "system" for message in messages) > 1:
            raise UsageError(f"This suite sends conversations, so {name} should take `messages`.")
        return messages[-1]["content"], keywords

    async def close(self) -> None:
        await self._function.close()
