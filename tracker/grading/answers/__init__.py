"""Whether a reply gives the right answer: a fact's truth, or a reference."""
