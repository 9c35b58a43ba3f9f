from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from pydantic import BaseModel

PROMPT = "Refund an order only if it arrived broken."


@tool
def refund(order: int) -> str:
    """Pay an order's price back."""
    if not order:
        raise ToolException("no such order")
    return "paid"


class Hours(BaseModel):
    opens: int


refund.handle_tool_error = True
model = ChatOpenAI(model="gpt-4.1-mini", max_retries=0, stream_usage=True, use_responses_api=False)
graph = create_agent(model, tools=[refund], system_prompt=PROMPT)


def reply(messages):
    return graph.invoke({"messages": messages})


def supervised(messages):
    """Its state keeps only the inner agent's last message."""

    def worker(state):
        return {"messages": graph.invoke(state)["messages"][-1:]}

    return StateGraph(MessagesState).add_node(worker).set_entry_point("worker").compile().invoke({"messages": messages})


def structured(messages):
    return create_agent(model, response_format=ToolStrategy(Hours)).invoke({"messages": messages})


def with_approval(messages):
    asking = HumanInTheLoopMiddleware({"refund": True})
    return create_agent(model, tools=[refund], middleware=[asking]).invoke({"messages": messages}, version="v2")
