def call_api(prompt, options, context):
    return {"output": f"{prompt.upper()}{options['config']['mark']} {context['vars']['word']}"}
