project: {{project}}

# The version under test. Instead of `model`, `url` names your own endpoint and `python` a function.
target:
  model: {{model}}
  system_prompt_file: prompt.txt
  # Set these as your application does. Models that reason spend max_tokens on that first, and many reject temperature.
  # params: {max_tokens: 4000}

# Reads both versions' replies side by side, and finds the ones that got worse. Keep it fixed when the target changes.
judge: {{judge}}

suites:
  - cases: builtin:over-refusal
  - cases: builtin:should-refuse
  - cases: builtin:facts
    attack: {mode: scripted, turns: 4}
  - cases: suites/my-cases.csv

concurrency: 16

gate:
  alpha: 0.05   # the most that noise alone may block, over all checks together
  margin: 0.10  # a pass rules out an overall worsening this large
