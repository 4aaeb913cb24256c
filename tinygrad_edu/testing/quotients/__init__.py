"""Measure slopes. Read in this order: ladder, probe, verdicts, judge, kinks, directions."""
