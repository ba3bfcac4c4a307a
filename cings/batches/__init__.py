"""From Examples to optimizer steps and to batches of prompts. Internal."""
