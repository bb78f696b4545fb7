"""The two papers' examples, rerun with Densio: `python -m benchmarks.papers [--out plots]`."""
