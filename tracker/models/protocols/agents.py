"""What an agent did in one turn. Frameworks' results and servers' events are all read into this."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracker.models.base import ModelUse, Reply
from tracker.models.protocols.endings import read_ending
from tracker.models.protocols.failures import reading
from tracker.models.protocols.trajectories import calls_in, steps_of
from tracker.models.protocols.usage import read_usage
from tracker.records import Finish, OpenAIMessage, Step
from tracker.records.messages import Message, Part, Text, as_text, read_messages, with_results_tied


@dataclass
class AgentRun:
    messages: list[Message] = field(default_factory=list)
    """Those of this turn. The last text is the reply, and what was said on the way is kept as steps."""
    output: str | None = None
    """The reply, where it is given apart from the messages, as structured output is."""
    finish: Finish = "complete"
    uses: list[ModelUse | None] = field(default_factory=list)
    """One for each call of a model. None if its tokens are unknown."""
    context: tuple[str, ...] | None = None
    cost: float | None = None
    """If the server says it."""
    state: dict[str, Any] | None = None
    """A graph's, in which `reply_path` and `context_path` are followed."""
    is_only_the_answer: bool = False
    """Whether it is one message, which does not show what an agent did before it."""
    first_token: float | None = None
    issued: dict[str, str] = field(default_factory=dict)
    """The ids that the server wants back with the next turn."""

    def add(self, *parts: Part) -> None:
        self.messages.append(Message("assistant", parts))

    def count(self, usage: Any, model: Any = None) -> None:
        tokens_in, tokens_out = read_usage(usage)
        name = model if isinstance(model, str) else None
        self.uses.append(None if tokens_in is None or tokens_out is None else ModelUse(name, tokens_in, tokens_out))

    def note_text(self, seconds: float) -> None:
        if self.first_token is None:
            self.first_token = seconds

    def _is_silent_after_its_tools(self) -> bool:
        """Whether the model answered a tool's result with nothing. What it said before the call is then no reply."""
        filled = [one for one in self.messages if one.text.strip() or one.is_refusal or one.calls or one.results]
        return bool(filled and filled[-1].results and not filled[-1].text) and filled[-1] is not self.messages[-1]

    def reply(self) -> Reply:
        messages = [one for one in with_results_tied(self.messages) if one.parts]
        said = [one for one in messages if one.role == "assistant" and (one.text.strip() or one.is_refusal)]
        text = said[-1].text if said and not self._is_silent_after_its_tools() else ""
        steps = tuple(step for step in steps_of(messages) if step.kind != "user")
        if self.output is not None and self.output != text:
            text = self.output
            steps = steps[:-1] if steps and steps[-1].kind == "reply" else steps
            steps += (Step("reply", text),) if text else ()
        waiting = [call for call in messages[-1].calls if not call.is_run] if messages else []
        waits = waiting and not messages[-1].results and not self.output
        uses = tuple(filter(None, self.uses)) if all(self.uses) else ()
        return Reply(
            text=text,
            finish="refusal" if said and said[-1].is_refusal else self.finish,
            steps=() if self.is_only_the_answer else steps,
            tool_calls=calls_in(steps),
            message=replace(messages[-1], parts=(Text(text), *waiting)).as_openai()[0] if waits else None,
            context=self.context,
            served_model=next((use.model for use in reversed(uses) if use.model), None),
            tokens_in=sum(use.tokens_in for use in uses) if uses else None,
            tokens_out=sum(use.tokens_out for use in uses) if uses else None,
            cost=self.cost,
            uses=uses,
            first_token=self.first_token,
            issued=self.issued or None,
        )


def read_described_run(described: dict[str, Any], sent: Sequence[OpenAIMessage]) -> AgentRun:
    """A result of pydantic-ai or the OpenAI Agents SDK, as `workers/frameworks.py` describes it."""
    with reading("its result", described["messages"]):
        run = AgentRun(read_messages(described["messages"]))
    run.finish = described.get("ending") or read_ending({"finish_reason": described.get("finish_reason")}, sent)
    if described.get("output") is not None:
        run.output = as_text(described["output"])
    for usage in described.get("usage", ()):
        run.count(usage, usage["model"])
    # Agents that ran inside a tool add to the total, on models that the result does not name.
    total = described.get("total") or {}
    rest = {
        name: total[name] - sum(usage[name] for usage in described["usage"])
        for name in total.keys() & {"input_tokens", "output_tokens"}
    }
    if any(tokens > 0 for tokens in rest.values()):
        run.count(rest)
    return run
