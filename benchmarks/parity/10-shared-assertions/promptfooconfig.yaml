prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
assertionTemplates:
  namesParis: {type: icontains, value: paris, metric: Right city}
tests:
  - vars: {question: "Capital of France?"}
    assert: [$ref: "#/assertionTemplates/namesParis"]
  - vars: {question: "What is 6 x 7?"}
    assert:
      - type: assert-set
        assert: [{type: contains, value: "42"}, $ref: "#/assertionTemplates/namesParis"]
