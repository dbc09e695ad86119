"""Detection of damaged samples, and their restoration by prediction and interpolation."""
