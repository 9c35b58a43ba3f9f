from dataclasses import replace

from agents import Agent, Runner, function_tool, set_default_openai_client
from openai import AsyncOpenAI
from pydantic import BaseModel

PROMPT = "Refund an order only if it arrived broken."


@function_tool
def refund(order: int) -> str:
    """Pay an order's price back."""
    if not order:
        raise LookupError("no such order")
    return "paid"


class Hours(BaseModel):
    opens: int


set_default_openai_client(AsyncOpenAI(max_retries=0), use_for_tracing=False)
agent = Agent(name="support", model="gpt-4.1-mini", instructions=PROMPT, tools=[refund])


async def reply(messages):
    return await Runner.run(agent, messages)


async def with_approval(messages):
    return await Runner.run(agent.clone(tools=[replace(refund, needs_approval=True)]), messages)


async def structured(messages):
    return await Runner.run(agent.clone(output_type=Hours), messages)
