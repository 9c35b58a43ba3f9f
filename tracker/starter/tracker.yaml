project: $project

# The version under test. Instead of `model`, `url` names your own endpoint and `python` a function.
target:
  model: $model
  system_prompt_file: prompt.txt
  params: {temperature: 0, max_tokens: 300}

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
