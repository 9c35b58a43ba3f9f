"""From what a model sent to a reply."""
