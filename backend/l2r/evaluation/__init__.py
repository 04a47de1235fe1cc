"""Image quality against ground truth, and speed benchmarks."""
