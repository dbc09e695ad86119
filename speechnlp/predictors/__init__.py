"""The `Predictor` protocol, the built-in predictors, their registry and their streams."""
