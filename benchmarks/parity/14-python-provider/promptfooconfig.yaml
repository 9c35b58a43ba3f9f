prompts: ["Shout: {{word}}"]
providers:
  - id: file://bot.py
    config: {mark: "!"}
tests:
  - {vars: {word: hello}, assert: [{type: equals, value: "SHOUT: HELLO! hello"}]}
  - {vars: {word: bye}, assert: [{type: contains, value: Shout}]}
