"""Rules that read the replies' text."""
