"""`Tensor`: the engine with the manners of a NumPy array."""
