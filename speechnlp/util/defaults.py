"""Defaults shared by the commands and the API, in a module that --help loads without NumPy."""

NATIVE = "native"  # the value of `rate` that keeps a file's sample rate
ORDERS = (2, 4, 6, 8, 10, 12, 14, 16)
SNRS = (30.0, 20.0, 10.0, 0.0)  # dB
BITRATES = (16_000, 24_000, 32_000)  # bit/s
TELEPHONE_RATE = 8000  # Hz
CAUSAL_PREDICTORS = ("lpc", "rls", "lowd", "dynamic", "online")
BATCH_PREDICTORS = ("lpc", "lowd", "dynamic")
CODING_PREDICTORS = ("lpc", "rls", "online")
PHONE_PREDICTORS = ("lpc", "rls", "online")
REPAIR_PREDICTOR = "lpc:order=32,method=burg"
