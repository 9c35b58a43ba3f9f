prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
tests:
  - {vars: {question: "Capital of France? 1"}, assert: [{type: python, value: "len(output) < 10"}]}
  - {vars: {question: "As JSON"}, assert: [{type: python, value: "json.loads(output)['millions'] == 2"}]}
  - vars: {question: "Capital of France? 2"}
    assert:
      - type: python
        threshold: 0.5
        value: |
          words = output.split()
          return len(words) / 10
  - {vars: {question: "Capital of France? 3", city: Paris}, assert: [{type: python, value: "file://city.py"}]}
  - {vars: {question: "Capital of France? 4", city: Lyon}, assert: [{type: python, value: "file://city.py"}]}
