prompts: ["Translate to {{language}}: {{text}}"]
providers: [openai:gpt-4o-mini]
defaultTest: file://default.yaml
tests:
  - vars: {text: Hello}
  - vars: {text: Hello, language: Spanish}
  - vars: {text: Hi, language: Spanish}
    options: {disableDefaultAsserts: true, prefix: "Quickly. "}
    assert: [{type: contains, value: Hola}]
