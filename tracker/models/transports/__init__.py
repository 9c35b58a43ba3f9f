"""A transport makes one attempt at a call."""
