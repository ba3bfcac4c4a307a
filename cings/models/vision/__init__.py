"""A frozen vision tower and a projector, in front of a language model. Internal."""
