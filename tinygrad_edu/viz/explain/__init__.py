"""`explain`: the backward pass one edge at a time, as text and as a web page."""
