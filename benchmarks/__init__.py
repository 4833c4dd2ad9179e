"""Measurements beside peers and baselines, as ratios from one run. docs/performance.md says how to run them."""
