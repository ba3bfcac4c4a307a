"""Batched generation. Internal."""
