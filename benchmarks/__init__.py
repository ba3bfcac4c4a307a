"""Measurements and estimates. Run each from the checkout, as `python -m benchmarks.NAME`."""
