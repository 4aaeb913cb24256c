"""Optimizers, with PyTorch's formulas and defaults."""

import warnings
from collections.abc import Container, Iterable
from typing import Any, Never

import numpy as np

from .tensor.errors import describe
from .tensor.habits import no_attribute, refuse_keywords
from .tensor.ledger import Ledger
from .tensor.tensor import Tensor
from .tensor.values import Array
from .tensor.writes import assign

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "clip_grad_norm"]

State = dict[str, Array]


def __getattr__(name: str) -> Never:
    no_attribute("optim", name)


class Optimizer:
    """Base class. A subclass says in `change` how one parameter moves.

    `step` applies each gradient once, and skips the parameters that are frozen.
    """

    # A compiled step reads the numbers in these at each call, so a schedule costs nothing.
    jit_inputs = ("_lr", "state", "epochs")

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        self.params = list(map(check_parameter, listed(params)))
        if not self.params:
            raise ValueError("An optimizer needs at least one parameter, but got none.")
        self.lr = lr
        self.weight_decay = in_range("weight_decay", weight_decay)
        self.state: list[State] = [{} for _ in self.params]
        self.epochs = 0  # counted by `nn.fit`, so that a resumed run goes on where it stopped

    @property
    def lr(self) -> float:
        """The learning rate. It may be changed between steps."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr = in_range("lr", lr)

    def step(self) -> None:
        """Move each parameter that has a gradient not yet applied."""
        ledgers = [unapplied(param) for param in self.params]
        if None in ledgers:
            # Another optimizer that shares a parameter may have used the same pass before us.
            passes = {ledger.last_pass for ledger in ledgers if ledger} - {None}
            ledgers = [unapplied(param, passes) for param in self.params]
        for i, ledger in enumerate(ledgers):  # check them all before any of them moves
            if ledger and ledger.leftover:
                ledger.refuse_leftover(self.params[i].name)
        for i, ledger in enumerate(ledgers):
            if ledger:
                param = self.params[i]
                w = param.node.value
                new = w + self.change(w, ledger.grad, self.state[i])
                ledger.use()
                ledger.applied = True
                assign(param, new if new.dtype is w.dtype else new.astype(w.dtype))
        if not any(ledgers):
            warnings.warn(
                "step() has no new gradient to apply. Call loss.backward() first, and if you "
                "have built the model again, make a new optimizer for it.",
                RuntimeWarning,
                stacklevel=2,
            )

    def change(self, w: Array, g: Array, state: State) -> Array:
        """Return what to add to `w`. `state` is kept between steps. Edit no array in place."""
        raise NotImplementedError

    def decayed(self, w: Array, g: Array) -> Array:
        """The gradient with that of the penalty ½ weight_decay ‖w‖² added."""
        return g + self.weight_decay * w if self.weight_decay else g

    def zero_grad(self, **others: Never) -> None:
        """Forget the parameters' gradients."""
        if others:
            refuse_keywords("zero_grad", others)
        for param in self.params:
            param.zero_grad()

    def settings(self) -> dict[str, Array]:
        """The learning rate and the other numbers that were given to the constructor."""
        plain = {k: v for k, v in vars(self).items() if isinstance(v, int | float | tuple)}
        return {key.lstrip("_"): value for key, value in plain.items() if key != "epochs"}

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings().items())
        return f"{type(self).__name__}({settings})"


class SGD(Optimizer):
    """Gradient descent, w ← w − lr·g, with momentum if you ask for it.

    >>> w = Tensor(1.0, requires_grad=True)
    >>> optimizer = SGD([w], lr=0.25)
    >>> optimizer.zero_grad()
    >>> (w * w).backward()
    >>> optimizer.step()
    >>> w.item()
    0.5
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        momentum: float = 0,
        nesterov: bool = False,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr, weight_decay)
        self.momentum = in_range("momentum", momentum)
        if not isinstance(nesterov, bool | np.bool_):
            raise TypeError(
                f"nesterov is True or False, not {nesterov!r}. The order of the arguments "
                "differs from PyTorch's, so pass them by name, as in weight_decay=0.01."
            )
        self.nesterov = bool(nesterov)
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0, such as 0.9.")

    def change(self, w: Array, g: Array, state: State) -> Array:
        g = self.decayed(w, g)
        if self.momentum:
            velocity = state["velocity"] = self.momentum * state.get("velocity", 0.0) + g
            g = g + self.momentum * velocity if self.nesterov else velocity
        return -self.lr * g


class RMSprop(Optimizer):
    """Divide each gradient by the root of a running mean of its squares."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
    ) -> None:
        super().__init__(params, lr, weight_decay)
        self.alpha = in_range("alpha", alpha, below=1)
        self.eps = in_range("eps", eps)
        self.momentum = in_range("momentum", momentum)

    def change(self, w: Array, g: Array, state: State) -> Array:
        g = self.decayed(w, g)
        g = g / (np.sqrt(running_mean(state, "square", g * g, self.alpha)) + self.eps)
        if self.momentum:
            g = state["velocity"] = self.momentum * state.get("velocity", 0.0) + g
        return -self.lr * g


class Adam(Optimizer):
    """w ← w − lr·m / (√s + eps), where m and s are running means of g and of g²."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr, weight_decay)
        if np.shape(betas) != (2,):
            raise TypeError(f"betas is a pair, such as (0.9, 0.999), not {betas!r}.")
        self.betas = in_range("betas", betas[0], below=1), in_range("betas", betas[1], below=1)
        self.eps = in_range("eps", eps)

    def change(self, w: Array, g: Array, state: State) -> Array:
        g = self.decayed(w, g)
        beta1, beta2 = self.betas
        steps = state["steps"] = state.get("steps", 0) + 1
        mean = running_mean(state, "mean", g, beta1)
        square = running_mean(state, "square", g * g, beta2)
        # Both means start at 0, and so come out too small by these factors.
        bias1, root_bias2 = 1 - beta1**steps, (1 - beta2**steps) ** 0.5
        return (
            mean / (np.sqrt(square) + self.eps * root_bias2) * (-self.lr * root_bias2 / bias1)
        )


class AdamW(Adam):
    """Adam, with weight decay applied to the weights, and not added to the gradient."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def decayed(self, w: Array, g: Array) -> Array:
        return g

    def change(self, w: Array, g: Array, state: State) -> Array:
        return super().change(w, g, state) - self.lr * self.weight_decay * w


def clip_grad_norm(params: Iterable[Tensor], max_norm: float) -> float:
    """Scale the gradients down so that their joint length is at most `max_norm`.

    Call it between `backward()` and `step()`. It returns the length before clipping.

    >>> w = Tensor([3.0, 4.0], requires_grad=True)
    >>> (0.5 * w @ w).backward()
    >>> clip_grad_norm([w], 1.0), w.grad.round(2)
    (5.0, array([0.6, 0.8]))
    """
    if not max_norm >= 0:
        raise ValueError(f"max_norm must be at least 0, but it is {max_norm}.")
    ledgers = [ledger for param in listed(params) if (ledger := unapplied(param))]
    # In float64, because the squares of an exploding gradient overflow in float32.
    squares = [np.square(ledger.grad.astype(np.float64)).sum() for ledger in ledgers]
    norm = np.sqrt(sum(squares))
    scale = np.minimum(1, max_norm / (norm + 1e-6))
    for ledger in ledgers:
        ledger.grad = ledger.grad * scale.astype(ledger.grad.dtype)
    length: float = norm.item()
    return length


def unapplied(param: Tensor, passes: Container[Any] = ()) -> Ledger | None:
    """The parameter's ledger, if its gradient is unused or comes from one of `passes`."""
    node = param.node
    ledger: Any = node.total
    has_gradient = ledger and ledger.grad is not None and node.tracked
    return (
        ledger if has_gradient and (not ledger.applied or ledger.last_pass in passes) else None
    )


def listed(params: Iterable[Tensor]) -> list[Tensor]:
    """Each of the parameters once."""
    if hasattr(params, "parameters") or callable(params):
        raise TypeError("This takes the parameters, not the model: pass model.parameters().")
    params = [params] if isinstance(params, Tensor) else list(params)
    for param in params:
        if not isinstance(param, Tensor):
            cure = "Use Tensor(..., requires_grad=True) or model.parameters()."
            if isinstance(param, dict):
                cure = "For groups with their own settings, make an optimizer for each."
            raise TypeError(f"Parameters are tensors, not {type(param).__name__}. {cure}")
    return list(dict.fromkeys(params))


def running_mean(state: State, key: str, value: Array, memory: float) -> Array:
    """Update and return the mean `state[key]`, in which older values count for less."""
    state[key] = memory * state.get(key, 0.0) + (1 - memory) * value
    return state[key]


def in_range(name: str, value: float, below: float = np.inf) -> float:
    """Check a setting. As a Python float it cannot promote float32 weights."""
    if isinstance(value, bool | np.bool_ | str | tuple | list | None):
        raise TypeError(f"{name} must be a number, not {value!r}. Pass the settings by name.")
    if not 0 <= value < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, but it is {value}.")
    return 1.0 * (value.item() if hasattr(value, "item") else value)  # `jit` can follow this


def check_parameter(param: Tensor) -> Tensor:
    """Refuse what an optimizer could not update."""
    ledger = param.node.total
    if not isinstance(ledger, Ledger):
        raise ValueError(
            "An optimizer updates leaves, but this tensor was computed. Do the arithmetic "
            "first: Tensor(0.1 * array, requires_grad=True)."
        )
    if not param.requires_grad and type(param) is Tensor and not ledger.frozen:
        raise ValueError(
            f"An optimizer would never change {describe(param.node)}, because it gets no "
            "gradient. Create it with Tensor(..., requires_grad=True)."
        )
    if param.dtype == np.float16:
        raise TypeError(
            f"{describe(param.node)} is float16, in which small updates and eps round to 0. "
            "Create it with dtype=np.float32."
        )
    return param
