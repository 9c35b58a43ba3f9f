prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
tests:
  - {vars: {question: "Capital of France? 1"}, assert: [{type: javascript, value: output.length < 21}]}
  - {vars: {question: "Capital of France? 2"}, assert: [{type: javascript, value: "output.includes('Paris')"}]}
  - {vars: {question: "As JSON, 1"}, assert: [{type: javascript, value: JSON.parse(output).millions > 5}]}
  - vars: {question: "As JSON, 2"}
    options: {transform: JSON.parse(output).city}
    assert: [{type: equals, value: Paris}]
