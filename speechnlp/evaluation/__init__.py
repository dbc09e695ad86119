"""Evaluation of predictors: modes, gain measures, baselines, multi-step gain and surrogates."""
