# A LangGraph agent, gated as it is. It needs OPENAI_API_KEY, and an environment of its own:
#   python3 -m venv .venv && .venv/bin/pip install langchain langchain-openai
# Run `tracker promote`, let PROMPT in agent.py refund any order, and run `tracker gate`.
project: langgraph-agent
target:
  python: agent:reply
  interpreter: .venv/bin/python
suites:
  - cases.yaml
