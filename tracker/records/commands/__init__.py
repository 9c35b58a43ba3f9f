"""What the commands other than `run`, `compare` and `gate` return and store."""
