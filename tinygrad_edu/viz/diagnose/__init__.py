"""`diagnose`: the usual reasons why a network does not learn."""
