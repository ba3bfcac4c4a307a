"""The eight VLM benchmarks. Each file has its `READER` and its `RULES`, and is imported by name."""
