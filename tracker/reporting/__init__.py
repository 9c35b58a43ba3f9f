"""Shows records to people. Reads a comparison, and never computes one."""
