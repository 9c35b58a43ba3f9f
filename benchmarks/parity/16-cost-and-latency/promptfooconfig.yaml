prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
defaultTest:
  assert: [{type: cost, threshold: 0.002}, {type: latency, threshold: 30000}]
tests:
  - {vars: {question: "Capital of France?"}, assert: [{type: contains, value: Paris}]}
  - {vars: {question: "What is 6 x 7?"}, assert: [{type: contains, value: "43"}]}
