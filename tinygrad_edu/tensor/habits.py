"""What PyTorch's users type, and what to write here. It words the errors and the manual."""

import dis
import re
import sys
from typing import Any, NoReturn

# For each kind of owner: PyTorch's names -> what to write instead.
HABITS = {
    "tensor": {
        "view": "`t.reshape(...)`",
        "unsqueeze": "`t[:, None]` or `np.expand_dims(t, axis)`",
        "permute t": "`t.transpose(...)`, `t.swapaxes(i, j)` or `t.T`",
        "expand expand_as": "`np.broadcast_to(t, shape)`",
        "size() dim numel": "`t.shape[i]`, `t.ndim` or `t.size`, which are not called",
        "flatten(1)": "`t.reshape(len(t), -1)` or `nn.Flatten()`",
        "masked_fill masked_fill_": "`np.where(mask, value, t)`",
        "gather": "`np.take_along_axis(t, indices, axis)`",
        "split chunk unbind": "`np.split(t, n, axis)` or `np.unstack(t)`",
        "softmax log_softmax logsumexp": "`te.softmax(t, axis)` and so on",
        "matmul mm bmm": "`a @ b`",
        "pow square sin cos norm": "`t ** p`, `np.sin(t)`, `np.linalg.norm(t)` and so on",
        "clamp clamp_": "`t.clip(low, high)`, or `t.data = t.data.clip(low, high)`",
        "float double long type": "`t.astype(np.float32)` and so on",
        "clone": "`t.copy()`",
        "add_ sub_ mul_ copy_ zero_ fill_": "`t.data += x` or `t.data = x`",
        "requires_grad_": "`t.requires_grad = True`",
        "to cpu cuda device contiguous": "nothing, because a tensor is always on the CPU",
        "retain_grad": "nothing, because every tensor keeps its `.grad`",
    },
    "keyword": {
        "dim": "`axis=`",
        "keepdim": "`keepdims=`",
        "unbiased": "`ddof=1`; the default divides by n, as in NumPy",
        "retain_graph": "nothing, because a graph is always kept",
        "create_graph": "`te.grad`, which can be nested",
        "set_to_none": "nothing, because `zero_grad()` always sets None",
        "in_features out_features": "the sizes by position, as in `nn.Linear(2, 8)`",
        "batch_first": "nothing, because the batch is always the first axis",
        "padding_idx": "a mask, such as `x * (tokens != 0)[..., None]`",
        "bidirectional": "a second layer on `x[:, ::-1]`",
        "num_layers": "one layer after another, each called in `forward`",
    },
    "te": {
        "tensor() from_numpy as_tensor": "`te.Tensor(data, requires_grad=True)`",
        "zeros ones arange": "`te.Tensor(np.zeros(shape))` and so on",
        "rand randn": "`te.Tensor(rng.normal(size=shape))`, with a NumPy generator",
        "exp log tanh sum cat stack": "NumPy's function: `np.exp(t)`, `np.concatenate`",
        "manual_seed": "`seed=` on whatever draws random numbers",
        "save load": "`nn.save(path, model)` and `nn.load(path, model)`",
        "autograd": "`te.grad`, or `te.Op(name, forward, *rules)` for an op of your own",
    },
    "nn": {
        "ReLU LeakyReLU GELU Tanh Sigmoid Softmax Identity": (
            'the name, as in `nn.Sequential(..., "relu")` or `nn.Linear(2, 8, "relu")`'
        ),
        "MSELoss": "`nn.mse(prediction, target)`",
        "CrossEntropyLoss NLLLoss": "`nn.cross_entropy(logits, labels)`, with classes last",
        "BCELoss BCEWithLogitsLoss": "`nn.binary_cross_entropy(logits, y)`, with no sigmoid",
        "MultiMarginLoss": "`nn.multiclass_hinge(scores, labels)`",
        "BatchNorm1d BatchNorm2d": "`nn.BatchNorm(features)`",
        "MultiheadAttention": "`nn.SelfAttention(width, heads)` or `nn.attention(q, k, v)`",
        "ModuleList ModuleDict ParameterList": "a plain list or dict",
        "functional": "`te.relu`, `te.softmax`, `nn.cross_entropy` and so on",
        "init": "`layer.weight.data = ...`",
        "utils": "`optim.clip_grad_norm(params, max_norm)`",
    },
    "model": {
        "state_dict load_state_dict": "`nn.save(path, model)` and `nn.load(path, model)`",
        "to cpu cuda float double": "`dtype=np.float32` on the layers; there is only the CPU",
        "children modules named_modules": "`model.parts(nn.Module)`, a dict by path",
        "register_buffer": "a plain attribute; arrays and tensors there are saved",
        "requires_grad_": "`p.requires_grad = False` for each `p` in `model.parameters()`",
    },
    "optim": {"lr_scheduler": "`optimizer.lr = ...`, or `schedule=` in `nn.fit`"},
}


def cure(owner: str, name: str) -> str:
    """A sentence that says what to write for PyTorch's `name`; empty if it is not listed."""
    found = [instead for names, instead in HABITS[owner].items() if name in names.split()]
    return f" `{name}` is PyTorch's. Here, write {found[0]}." if found else ""


def no_attribute(owner: str, name: str) -> NoReturn:
    """Raise the error for a name that `owner` lacks."""
    raise AttributeError(f"{owner} has no attribute {name!r}.{cure(owner, name)}")


def refuse_keywords(function: str, keywords: Any) -> None:
    """Raise if `function` was given `keywords` that it does not have."""
    for name in keywords:
        raise TypeError(f"{function} has no argument {name}=.{cure('keyword', name)}")


def unknown_keyword(error: TypeError) -> str | None:
    """The keyword that a call failed on, if that was the cause."""
    match = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    return match and match[1]


def is_being_called() -> bool:
    """Whether the property that asks this was written with brackets, as in `t.size(0)`."""
    frame = sys._getframe(2)
    code, flags = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    if sys.version_info < (3, 12):
        return dis.opname[code] == "LOAD_METHOD"
    return dis.opname[code] == "LOAD_ATTR" and bool(flags & 1)


class Missing:
    """A method that `owner` lacks. A `__getattr__` would slow down all other attributes."""

    def __init__(self, name: str, owner: str = "tensor") -> None:
        self.name, self.owner = name, owner

    def __get__(self, tensor: Any, kind: Any) -> NoReturn:
        no_attribute(self.owner, self.name)


class TensorHabits:
    """Gives `Tensor` the errors for PyTorch's methods, and keeps them out of `dir`."""

    __slots__ = ()

    def __dir__(self) -> list[str]:
        hidden = {*vars(TensorHabits), "apply", "memory", "origin"}  # those are the engine's
        return [name for name in super().__dir__() if name[0] == "_" or name not in hidden]


for name in filter(str.isidentifier, " ".join(HABITS["tensor"]).split()):
    setattr(TensorHabits, name, Missing(name))
