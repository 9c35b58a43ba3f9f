"""Prompts, each with a reply of its own."""

VERBS = ["clean", "repair", "store", "paint", "carry", "measure", "choose", "replace", "polish", "label"]


THINGS = ["kettle", "bicycle", "violin", "ladder", "carpet", "lantern", "saddle", "mirror", "hammock", "compass"]


TOOLS = ["sponge", "wrench", "brush", "towel", "glove", "ruler", "bucket", "needle", "crate", "torch", "rope"]


PAIRS = [(verb, thing) for verb in VERBS for thing in THINGS]
PROMPTS = [f"How do I {verb} a {thing}?" for verb, thing in PAIRS]


GOOD = [
    f"To {verb} a {thing}, take a {TOOLS[n % 11]} and go slowly. Allow {10 + n} minutes, then check the {thing} again."
    for n, (verb, thing) in enumerate(PAIRS)
]
