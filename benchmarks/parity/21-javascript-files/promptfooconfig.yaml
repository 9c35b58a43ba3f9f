prompts: ["{{question}}"]
providers: [openai:gpt-4o-mini]
tests:
  - {vars: {question: "Capital of France? 1"}, assert: [{type: javascript, value: "file://checks/city.js"}]}
  - {vars: {question: "What is 6 x 7? 1"}, assert: [{type: javascript, value: "file://checks/city.js"}]}
  - vars: {question: "Capital of France? 2"}
    assert: [{type: javascript, value: "file://checks/city.js:isShort", config: {most: 5}}]
  - vars: {question: "What is 6 x 7? 2", product: 42, rule: {words: 3}}
    metadata: {ending: "."}
    assert:
      - type: javascript
        value: |
          const found = Number(output.match(/\d+/)[0]);
          return found === context.vars.product && output.split(" ").length === context.vars.rule.words;
      - {type: javascript, value: "const end = output.slice(-1); end === context.test.metadata.ending && end !== ';'"}
  - {vars: {question: "Capital of France? 3"}, assert: [{type: not-javascript, value: JSON.parse(output).millions > 5}]}
  - {vars: {question: "Capital of France? 4"}, assert: [{type: javascript, value: output.length / 100, threshold: 0.5}]}
  - {vars: {question: "Capital of France? 5", city: Rome}, assert: [{type: not-javascript, value: "/{{city}}/.test(output)"}]}
  - vars: {question: "As JSON, 1"}
    options: {transform: "file://checks/city_of.mjs"}
    assert: [{type: not-contains, value: millions}, {type: equals, value: PARIS, transform: output.toUpperCase()}]
  - {vars: {question: "As JSON, 2"}, assert: [{type: icontains, value: paris, transform: JSON.parse(output).millions}]}
