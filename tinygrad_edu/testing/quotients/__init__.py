"""Compare slopes. Read in this order: measure, judge, directions."""
