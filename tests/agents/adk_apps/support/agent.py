from google.adk.agents import Agent


def refund(order: int) -> dict:
    """Pay an order's price back."""
    return {"result": "paid"} if order else {"error": "no such order"}


root_agent = Agent(name="support", model="gemini-2.5-flash", instruction="Help the customer.", tools=[refund])
