"""The numba runtime: kernel decorators and cache, SIMD vectors, records and the sample loop."""
