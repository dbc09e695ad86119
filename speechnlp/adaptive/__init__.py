"""Adaptive predictors, as per-sample numba kernels over plain arrays.

All arithmetic is IEEE addition, multiplication, division and square root in a fixed order, with
no call to a maths library, so that a decoder reproduces its encoder bit for bit.
"""
