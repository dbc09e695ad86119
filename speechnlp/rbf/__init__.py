"""Gaussian radial basis function (RBF) networks and their trainers, for any regression data.

Notation: `X` is (n_samples, n_inputs) and `y` is (n_samples, n_outputs); `X_T` and `y_T` are their
transposes. The nonlinear parameters of a network are its centres and widths.
"""
