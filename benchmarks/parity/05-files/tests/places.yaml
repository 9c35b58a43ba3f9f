- vars: {question: "Capital of France?"}
  assert: [{type: contains, value: capital}]
