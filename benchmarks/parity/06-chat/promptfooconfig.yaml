prompts: [file://chat.json, file://examples.yaml]
providers: [openai:gpt-4o-mini]
tests:
  - vars: {role: guide, question: 'The "Capital of France"?'}
    assert: [{type: contains, value: Paris}]
  - vars: {role: French teacher, question: "What is 6 x 7?"}
    assert: [{type: contains, value: "42"}]
