prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
tests:
  - vars: {question: "Capital of France? 1"}
    threshold: 0.5
    assert: [{type: contains, value: Paris, weight: 2}, {type: contains, value: Seine, weight: 1}]
  - vars: {question: "Capital of France? 2"}
    assert: [{type: contains, value: Paris}, {type: contains, value: Seine, weight: 0}]
