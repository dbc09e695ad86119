"""Reading, resampling and writing. Samples are mono float64, with full scale at ±1."""
