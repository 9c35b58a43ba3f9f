prompts: ["{{context}}\n\n{{user.name}} asks, in {{language}}: {{question}}"]
providers: [openai:gpt-4o-mini]
tests:
  - vars:
      context: file://notes/*.txt
      user: {name: A guest}
      language: [French, Spanish]
      place: the station
      question: "Where is {{place}}?"
    assert: [{type: contains, value: "file://expected.txt"}]
