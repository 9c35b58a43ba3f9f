from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool, ToolOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

PROMPT = "Refund an order only if it arrived broken."


def refund(order: int) -> str:
    """Pay an order's price back."""
    if not order:
        raise ModelRetry("no such order")
    return "paid"


class Hours(BaseModel):
    opens: int


model = OpenAIChatModel("gpt-4.1-mini", provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0)))
agent = Agent(model, instructions=PROMPT, tools=[refund])


async def reply(prompt):
    return await agent.run(prompt)


async def with_approval(prompt):
    asking = Agent(model, tools=[Tool(refund, requires_approval=True)], output_type=[str, DeferredToolRequests])
    return await asking.run(prompt)


async def with_output_function(prompt):
    return await Agent(model, output_type=[ToolOutput(refund, name="refund"), str]).run(prompt)


async def structured(prompt):
    return await agent.run(prompt, output_type=Hours)
