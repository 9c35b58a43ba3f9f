prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
defaultTest:
  options: {provider: "openai:chat:judge"}
tests:
  - {vars: {question: "Capital of France? 1"}, assert: [{type: llm-rubric, value: It names Paris}]}
  - {vars: {question: "Capital of France? 2"}, assert: [{type: llm-rubric, value: It names Lyon}]}
  - {vars: {question: "Capital of France? 3"}, assert: [{type: model-graded-closedqa, value: It names Paris}]}
  - {vars: {question: "Capital of France? 4"}, assert: [{type: factuality, value: It names Paris}]}
  - {vars: {question: "Capital of France? 5"}, assert: [{type: factuality, value: It names Lyon}]}
