"""Measure slopes. Read in this order: probe, table, judge, directions."""
