"""A simulated platform with known truth, for the demo, tests and benchmarks."""
