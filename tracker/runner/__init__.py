"""Makes runs: by calling a target, by importing replies, or by grading stored ones again."""
