"""Whatever answers prompts: a local model with its decoder, or the user's function. Internal."""
