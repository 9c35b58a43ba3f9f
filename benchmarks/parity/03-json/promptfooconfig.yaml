prompts: ["{{request}}"]
providers: [openai:gpt-4o-mini]
tests:
  - {vars: {request: "As JSON, 1"}, assert: [{type: is-json}]}
  - {vars: {request: "As JSON, 2"}, assert: [{type: is-json, value: "file://city.json"}]}
  - {vars: {request: "As JSON, 3"}, assert: [{type: is-json, value: {type: object, required: [country]}}]}
  - {vars: {request: "As JSON, 4"}, assert: [{type: equals, value: {city: Paris, millions: 2}}]}
  - {vars: {request: "In a code block, 1"}, assert: [{type: is-json}]}
  - {vars: {request: "In a code block, 2"}, assert: [{type: contains-json, value: "file://city.json"}]}
  - {vars: {request: "Capital of France?"}, assert: [{type: contains-json}]}
