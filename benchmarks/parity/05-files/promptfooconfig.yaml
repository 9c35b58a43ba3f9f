prompts: [file://prompts.txt]
providers: [file://provider.yaml]
tests: [file://tests/*.yaml, file://tests/more.jsonl]
