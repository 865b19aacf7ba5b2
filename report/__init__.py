"""A compiled model's facts: on the terminal, as JSON and as a page."""
