"""Several calls that give one reply: a user's turns, and the answers to the target's tool calls. It does no I/O."""

import json
import uuid
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from tracker.models.base import Reply, StreamEnd, TargetSession
from tracker.records import OpenAIMessage, Step
from tracker.records.messages import read_message


@dataclass(frozen=True)
class Conversation:
    turns: Sequence[list[OpenAIMessage]]
    """What is added before each of the target's replies. Each list ends with a message of the user."""
    tool_results: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_one_call(self) -> bool:
        return len(self.turns) == 1 and not self.tool_results

    def most_calls(self, max_tool_steps: int) -> int:
        return len(self.turns) * (1 + max_tool_steps if self.tool_results else 1)

    def hold(
        self,
        opening: list[OpenAIMessage],
        wrap: Callable[[list[OpenAIMessage]], list[OpenAIMessage]],
        max_tool_steps: int,
    ) -> Generator[tuple[list[OpenAIMessage], TargetSession], Reply, Reply]:
        """Yields each request, in a new session, and is sent its reply. `wrap` applies the prompt's template."""
        messages, session = opening, TargetSession(str(uuid.uuid4()))
        replies: list[Reply] = []
        steps: list[Step] = []
        for turn in self.turns:
            messages = [*messages, *wrap(turn)]
            steps.append(Step("user", turn[-1]["content"]))
            for rounds in range(max_tool_steps + 1):
                replies.append(reply := (yield messages, session))
                steps += reply.steps or _steps_of(reply)
                cookies = {**session.cookies, **(reply.cookies or {})}
                session = TargetSession(session.id, len(messages) + 1, cookies, reply.issued or session.issued)
                if not (self.tool_results and reply.message and reply.finish == "complete"):
                    break
                if rounds == max_tool_steps:
                    return replace(_joined(replies, steps), finish="too_many_steps")
                messages = [*messages, reply.message]
                for call in read_message(reply.message).calls:
                    result = self.tool_results.get(call.name, json.dumps({"error": f"{call.name} is not available"}))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
                    steps.append(Step("result", result, call.name))
            if reply.finish == "blocked" or not (reply.text or reply.tool_calls) or reply.finish == "empty":
                break
            # A call with no result would be refused in the next request, so it is kept as text.
            said = reply.text or "\n".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
            # Where there are tools, DeepSeek wants its reasoning back with every turn.
            reasoning = reply.reasoning if self.tool_results else None
            messages = [*messages, {"role": "assistant", "content": said, **(reasoning or {})}]
        if len(replies) == 1 and not (reply.steps or (self.tool_results and reply.tool_calls)):
            return _as_stored(reply)
        return _joined(replies, steps)


def _as_stored(reply: Reply) -> Reply:
    """Without what only the next request needs."""
    if reply.message or reply.cookies or reply.issued or reply.reasoning or reply.uses:
        return replace(reply, message=None, cookies=None, issued=None, reasoning=None, uses=())
    return reply


def _steps_of(reply: Reply) -> list[Step]:
    calls = [Step("call", call.arguments, call.name) for call in reply.tool_calls]
    return [Step("reply", reply.text), *calls] if reply.text else calls


def _joined(replies: Sequence[Reply], steps: Sequence[Step]) -> Reply:
    """The last reply, with all that led to it."""
    last = _as_stored(replies[-1])

    def total(name: str) -> Any:
        billed = [getattr(one, name) for one in replies if one.finish != "blocked" or getattr(one, name) is not None]
        return None if None in billed else sum(billed)

    contexts = [one.context for one in replies if one.context is not None]
    is_cut_off = last.finish == "complete" and any(one.finish == "cut_off" for one in replies)
    return replace(
        last,
        finish="cut_off" if is_cut_off else last.finish,
        steps=tuple(steps),
        calls=len(replies),
        tool_calls=tuple(call for one in replies for call in one.tool_calls),
        context=tuple(dict.fromkeys(passage for context in contexts for passage in context)) if contexts else None,
        first_token=replies[0].first_token,
        stream_end=min(filter(None, (one.stream_end for one in replies)), key=get_args(StreamEnd).index, default=None),
        **{name: total(name) for name in ("tokens_in", "tokens_out", "cost", "latency")},
    )
