prompts: ["Customer: {{question}}"]
providers:
  - id: https
    config:
      url: "{{env.BOT_URL}}"
      method: POST
      headers: {Content-Type: application/json, Authorization: "Bearer {{env.OPENAI_API_KEY}}"}
      body: {message: "{{prompt}}", plan: "{{plan}}"}
      transformResponse: json.data[0].text
tests:
  - {vars: {question: "Capital of France?", plan: free}, assert: [{type: contains, value: Paris}]}
  - {vars: {question: "What is 6 x 7?", plan: gold}, assert: [{type: contains, value: "43"}]}
