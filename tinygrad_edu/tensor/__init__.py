"""`Tensor`: the engine of `core`, made to behave like a NumPy array.

`tensor` has the class, and `interface` its ndarray methods, which `dispatch` connects to the
ops. `writes` and `data` handle changes to a tensor, and `ledger` the gradient of a leaf.
"""
