"""Measure slopes. Read in this order: table, probe, judge, kinks, directions."""
