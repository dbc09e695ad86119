"""The components of the `online` predictor. `pipeline` connects them."""
