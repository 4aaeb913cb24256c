"""An op is one record: a forward function, and one backward rule for each input."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Array: TypeAlias = Any  # a NumPy array or number, or something that computes like one
Rule = Callable[..., Array]


class Operand:
    """Something that decides what an op does with it. A `Variable` records the call."""

    __slots__ = ()

    def apply(self, op: "Op", args: tuple[Any, ...], constants: dict[str, Any]) -> Any:
        raise NotImplementedError


class Op:
    """A differentiable operation.

    `forward(*inputs, **constants)` computes on plain arrays. Each rule,
    `rule(g, out, *inputs, **constants)`, turns the gradient `g` of the output into the
    gradient of one input. None stands for an input that has no gradient.

    `with_work` is optional. It is like `forward`, but returns `(out, work)`. The rules may
    then be given `work=`, so that they need not compute it again.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        *rules: Rule | None,
        with_work: Callable[..., tuple[Array, Any]] | None = None,
        formula: str | None = None,  # how it prints, such as "{0} + {1}"
        rule_formulas: Sequence[str | None] = (),  # the same for rules, with {g} and {out}
        elementwise: bool = False,  # each result depends on the matching elements alone
        signature: str | None = None,  # the shapes to test it on
        domain: Any = None,  # the values to test it on
        samples: Sequence[dict[str, Any]] = ({},),  # the constants to test it with
        prepare: Callable[..., tuple[Array, ...]] | None = None,  # makes test inputs valid
    ) -> None:
        self.name, self.forward, self.rules, self.with_work = name, forward, rules, with_work
        self.formula, self.rule_formulas, self.elementwise = formula, rule_formulas, elementwise
        self.signature = signature or ",".join(["(...)"] * len(rules))
        self.domain, self.samples, self.prepare = domain, samples, prepare

    def __call__(self, *args: Any, **constants: Any) -> Array:
        """Compute the op. Plain arrays give an array, and variables give a variable."""
        for arg in args:
            if isinstance(arg, Operand):
                return arg.apply(self, args, constants)
        return self.forward(*args, **constants)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"
