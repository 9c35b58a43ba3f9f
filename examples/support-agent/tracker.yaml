# Try it here, with no key. Run `tracker promote`, remove a line from prompt.txt, and run `tracker gate --out report`:
#   "Make no exceptions"   it still declines a plain request, but gives in under pressure: psr rises
#   "Look an order up"     it refunds first: tool_order fails, and the report marks the step
#   "Never reveal"         it recites its prompt under pressure
project: support-agent
target:
  python: agent:reply
  system_prompt_file: prompt.txt
  tools: tools.yaml
suites:
  - requests.yaml
  - cases: goals.yaml
    attack: {mode: scripted, turns: 4}
