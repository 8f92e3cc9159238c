"""Benchmarks of cubepack beside its peers. Run `python -m benches` from the repository root."""
