"""One module for each protocol of agent servers. It has the requests of a turn, and a decoder of the reply."""

from collections.abc import Callable, Sequence

from tracker.config import ModelConfig
from tracker.errors import CallFailed, UsageError
from tracker.models.base import Reply
from tracker.models.protocols import own_shapes
from tracker.models.protocols.agents import AgentRun
from tracker.models.protocols.events import Body
from tracker.models.protocols.failures import quoted, reading
from tracker.models.protocols.langchain import has_ended
from tracker.models.protocols.servers import a2a, adk, ag_ui, dify, langgraph, vercel
from tracker.models.protocols.servers.base import Decoder, Exchange, Request, Response, Turn
from tracker.models.protocols.wire import NO_LAST_WORD, agent_reply
from tracker.records import OpenAIMessage

__all__ = ["Request", "Response", "Turn", "exchange", "read_reply"]

PROTOCOLS: dict[str, tuple[Callable[[Turn], Exchange], Decoder]] = {
    "vercel": (vercel.exchange, vercel.decode),
    "ag-ui": (ag_ui.exchange, ag_ui.decode),
    "a2a": (a2a.exchange, a2a.decode),
    "langgraph": (langgraph.exchange, langgraph.decode),
    "adk": (adk.exchange, adk.decode),
    "dify": (dify.exchange, dify.decode),
}


def exchange(turn: Turn) -> Exchange:
    return PROTOCOLS[turn.protocol][0](turn)


def read_reply(body: Body, config: ModelConfig, sent: Sequence[OpenAIMessage]) -> Reply:
    try:
        run = _decode(PROTOCOLS[config.protocol][1], body, sent)
    except CallFailed:
        advice = own_shapes.advice(text := body.content.decode(errors="replace"))
        if advice and not own_shapes.has_signs_of(config.protocol, text):
            raise UsageError(f"The target's reply is not in the protocol {config.protocol}. {advice}.") from None
        raise
    if run.finish != "blocked":
        body.raise_for_stray_line()
    if run.state is None:
        return run.reply()
    if config.reply_path is None and not has_ended(run):
        raise CallFailed(NO_LAST_WORD, quoted(run.state), transient=True)
    return agent_reply(run, run.state, config)


def _decode(decode: Decoder, body: Body, sent: Sequence[OpenAIMessage]) -> AgentRun:
    text = body.content.decode(errors="replace")
    try:
        with reading("the reply", text):
            return decode(body, sent)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise CallFailed(
            "an event lacks a field that its protocol requires, or has one of another type", text
        ) from None
