"""Measure slopes. Read in this order: table, probe, verdicts, judge, kinks, directions."""
