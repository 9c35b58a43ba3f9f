"""Which fresh samples to draw, and what those drawn so far show."""
