"""Capture: copy what a function can reach, guard what was copied, and write changes back."""
