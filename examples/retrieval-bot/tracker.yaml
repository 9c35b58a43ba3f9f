# Try it here, with no key:
#   tracker promote
#   tracker gate --set target.params.is_friendly=true      # reworded: passes
#   tracker gate --set target.params.uses_context=false    # ignores its context: blocked
project: retrieval-bot
target:
  python: bot:reply
suites: [cases.csv]
scores:
  # With a judge, `{builtin: faithfulness}` checks every statement, and not only the figures.
  grounded: {python: "checks:figures_in_context"}
gate:
  max_increase: {length: 2.0}
