"""The engine. Read it in this order: node, sweep, op, tensor, pullback, transforms.

The other files connect it to NumPy (values, dispatch, data, views, trees) and word its errors.
"""
