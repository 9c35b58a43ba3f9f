"""Shows what `plan`, `calibrate`, `selftest`, `ablate` and `bisect` found."""
