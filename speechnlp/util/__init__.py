"""Utilities for every layer: input validation, atomic writes, intervals, progress and threads."""
