vars: {language: French}
options: {suffix: " Thank you."}
assert: [{type: contains, value: Bonjour}]
