"""Backward-adaptive ADPCM codecs for any predictor, reference codecs and quality measures."""
