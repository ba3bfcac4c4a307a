"""From documents to passages, and from questions to the best of those. Internal."""
