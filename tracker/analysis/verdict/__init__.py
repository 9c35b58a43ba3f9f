"""From evidence and a policy to a verdict. `decide` is the way in."""
