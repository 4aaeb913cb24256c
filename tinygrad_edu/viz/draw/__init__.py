"""`draw`: a picture of a graph."""
