"""Explain a failure: both numbers, the op at fault, and a hint."""
