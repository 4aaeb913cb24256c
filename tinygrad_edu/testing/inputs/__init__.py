"""What a search draws: shapes, values, memory layouts and random programs."""
