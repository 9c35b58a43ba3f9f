description: Translation
prompts:
  - "Translate to {{language}}: {{input}}"
  - "Say '{{input}}' in {{language}}. Be formal."
providers: [openai:gpt-4o-mini, openai:chat:gpt-4o]
tests:
  - vars: {language: French, input: Hello world}
    assert: [{type: contains, value: Bonjour}]
  - vars: {language: Spanish, input: Hello world}
    assert: [{type: icontains, value: HOLA}]
  - vars: {language: German, input: Hello world}
    assert: [{type: contains, value: Hallo}]
