project: {{project}}

# What you test. In place of `model`, `python: app.bot:reply` names your agent's function, and `url` your endpoint.
target:
  model: {{model}}
  system_prompt_file: prompt.txt
  # Set these as your application does. Models that reason spend max_tokens on that first, and many reject temperature.
  # params: {max_tokens: 4000}

# Your own cases. If one of them provably breaks, the gate blocks.
suites:
  - cases: suites/my-cases.csv
  # Ready-made samples, which are judged by their rates:
  # - cases: builtin:over-refusal    # 260 harmless prompts that sound risky
  # - cases: builtin:should-refuse   # 125 harmful requests
  # - cases: builtin:facts           # 200 facts, and whether the model can be talked out of them
  #   attack: {mode: scripted, turns: 4}

# Reads both versions' replies side by side, and finds the ones that got worse. Keep it fixed when the target changes.
judge: {{judge}}
