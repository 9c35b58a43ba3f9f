prompts:
  - "{% if formal %}Kindly t{% else %}T{% endif %}ranslate to {{language | capitalize}}:{% for line in lines %} {{line.text}}{% endfor %}"
providers: [openai:gpt-4o-mini]
tests:
  - vars: {formal: true, language: french, lines: [text: Hello, text: world]}
    assert: [{type: contains, value: Bonjour}]
  - vars: {formal: false, language: german, lines: [text: Hello]}
    assert: [{type: contains, value: Hallo}]
