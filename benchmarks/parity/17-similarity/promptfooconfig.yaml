prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
tests:
  - {vars: {question: "Capital of France?"}, assert: [{type: similar, value: Paris is the capital, threshold: 0.8}]}
  - {vars: {question: "What is 6 x 7?"}, assert: [{type: similar, value: Forty-two, threshold: 0.8}]}
