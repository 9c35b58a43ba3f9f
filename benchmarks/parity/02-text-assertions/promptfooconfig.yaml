prompts: ["Answer briefly: {{question}}"]
providers:
  - id: openai:gpt-4o-mini
    config: {temperature: 0.3, max_tokens: 50}
tests:
  - {vars: {question: "Capital of France? 1"}, assert: [{type: equals, value: The capital is Paris.}]}
  - {vars: {question: "Capital of France? 2"}, assert: [{type: equals, value: Paris}]}
  - {vars: {question: "Capital of France? 3"}, assert: [{type: contains, value: paris}]}
  - {vars: {question: "Capital of France? 4"}, assert: [{type: contains-all, value: [capital, Lyon]}]}
  - {vars: {question: "Capital of France? 5"}, assert: [{type: icontains-any, value: [PARIS, Lyon]}]}
  - {vars: {question: "Capital of France? 6"}, assert: [{type: starts-with, value: The capital}]}
  - {vars: {question: "Capital of France? 7"}, assert: [{type: regex, value: 'is (?<city>[A-Z]\w+)\.$'}]}
  - {vars: {question: "Capital of France? 8"}, assert: [{type: not-icontains, value: paris}]}
  - {vars: {question: "Capital of France? 9"}, assert: [{type: contains, value: "capital\nis"}]}
  - {vars: {question: "What is 6 x 7?"}, assert: [{type: contains, value: 42}]}
