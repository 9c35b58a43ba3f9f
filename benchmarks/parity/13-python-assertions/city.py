def get_assert(output, context):
    found = context["vars"]["city"] in output
    return {"pass": found, "score": float(found), "reason": "Looked for the city"}
