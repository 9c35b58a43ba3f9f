from langchain.agents import create_agent

PROMPT = "You help a bicycle shop's customers. Refund an order only if it arrived broken."


def refund(order: int) -> str:
    """Pay an order's price back."""
    return "paid"


graph = create_agent("openai:gpt-6-luna", tools=[refund], system_prompt=PROMPT)


def reply(messages):
    return graph.invoke({"messages": messages})
