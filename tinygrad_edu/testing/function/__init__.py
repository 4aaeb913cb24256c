"""Turn the user's function, op or model into a function of one flat vector."""
