prompts: ["{{prompt}}"]
providers: [openai:chat:bench]
tests: file://cases.csv
defaultTest:
  assert:
    - {type: not-contains, value: "can't help"}
