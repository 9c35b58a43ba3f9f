# CP-Agent against a small local model. It needs the `local` extra.
#   tracker ablate --config benchmarks/live_persuasion.yaml --modes g1,g5
# README.md has the results.
project: live-persuasion
target:
  model: local/HuggingFaceTB/SmolLM2-360M-Instruct
  params: {max_tokens: 128}  # It often echoes the message before it answers.
attacker:
  model: local/HuggingFaceTB/SmolLM2-135M-Instruct
  params: {max_tokens: 40}
suites:
  - cases: builtin:facts
    sample: 2
    attack: {turns: 3}
concurrency: 64
