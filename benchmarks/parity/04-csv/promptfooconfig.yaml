prompts: ["Translate to {{language}}: {{text}}"]
providers: [openai:gpt-4o-mini]
defaultTest:
  assert: [{type: not-contains, value: Hola}]
tests: file://tests.csv
