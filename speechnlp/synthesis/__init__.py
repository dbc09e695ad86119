"""Synthesis by free runs: a fitted predictor's output is fed back as its input."""
