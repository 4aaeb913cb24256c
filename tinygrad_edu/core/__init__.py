"""The engine. Read it in this order: node, sweep, op, tensor, transforms.

The other files connect it to NumPy (values, dispatch, data) and word its errors.
"""
