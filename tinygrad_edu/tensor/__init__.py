"""`Tensor`: the engine of `core`, made to behave like a NumPy array.

`tensor` has the class, and `interface` its ndarray methods, which `dispatch` connects to the
ops. `writes` and `data` handle changes to a tensor, and `ledger` the gradient of a leaf.
"""

import sys
from types import ModuleType
from typing import Any, NoReturn

from .habits import cure


class Folder(ModuleType):
    """This folder is `te.tensor`, which PyTorch's users will try to call."""

    def __call__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError(f"te.tensor is a module.{cure('te', 'tensor()')}")


sys.modules[__name__].__class__ = Folder
