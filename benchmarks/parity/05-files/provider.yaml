id: openai:chat:gpt-4o-mini
label: mini
config: {temperature: 0.5, stop: [END]}
