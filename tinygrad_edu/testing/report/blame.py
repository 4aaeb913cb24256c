"""Find the op that makes a composite function's gradient wrong, by checking each in turn."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ...core.op import Array, Op
from ..examine import Mismatch, examine, random_upstream
from ..function.call import lone_op
from ..function.checked import CheckedFunction, Misbehaviour
from ..quotients.verdicts import Doubt
from ..results import Report

MAX_NODES = 200  # of each op; a long loop repeats the same few


@dataclass
class Blame:
    """The first op whose own check fails, or else the ops that sit on a kink."""

    op: Op | None = None
    fault: Mismatch | Misbehaviour | None = None
    kinked: list[str] = field(default_factory=list)


def blame(checked: CheckedFunction, upstream: Array, order: int) -> Blame:
    """Check every node of the function's graph by itself, at the values that it had there."""
    try:
        upstreams = checked.upstreams(upstream)
    except Misbehaviour as fault:
        return Blame(fault.op, fault)
    found = Blame()
    counts: Counter[Op] = Counter()
    for node, g in reversed(upstreams.items()):
        if (op := node.op) is None:
            continue
        counts[op] += 1
        chosen = [
            i for i, source in enumerate(node.inputs) if op.rules[i] and source in upstreams
        ]
        if counts[op] > MAX_NODES or not chosen:
            continue
        g = np.ravel(g).astype(np.float64)
        g = g if np.isfinite(g).all() and g.any() else random_upstream(g.size)
        report = Report(op.name)
        try:
            examine(lone_op(op, node.values, node.constants, chosen), g, order, report)
        except (Mismatch, Misbehaviour) as fault:
            return Blame(op, fault)
        singular = report.doubts().keys() & {Doubt.EDGE, Doubt.JUMP}
        if (report.kinks or singular) and op.name not in found.kinked:
            found.kinked.append(op.name)
    return found
