"""The NumPy back end: a program as plain NumPy code, which is also its `.source`."""
