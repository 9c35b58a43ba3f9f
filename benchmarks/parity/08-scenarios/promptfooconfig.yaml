prompts: ["Translate to {{language}}: {{input}}"]
providers: [openai:gpt-4o-mini]
scenarios:
  - config:
      - vars: {language: French, greeting: Bonjour}
      - vars: {language: German, greeting: Hallo}
    tests:
      - vars: {input: Hello world}
        assert: [{type: contains, value: "{{greeting}}"}]
      - vars: {input: Goodbye}
        assert: [{type: not-contains, value: "{{greeting}}"}]
