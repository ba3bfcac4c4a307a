"""The audit: the conditions under which it asks each question, their scores, and their page."""
