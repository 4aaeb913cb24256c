"""Find the op that makes a composite function's gradient wrong, by checking each in turn."""

from dataclasses import dataclass, field

import numpy as np

from ...core.node import Node
from ...core.op import Op
from ...tensor.values import Array
from ..examine import Mismatch, examine, random_upstream
from ..function.call import lone_op
from ..function.checked import CheckedFunction, Misbehaviour, Recording
from ..quotients.verdicts import Doubt
from ..results import Report

MAX_NODES = 200  # of each op; a long loop repeats the same few


@dataclass
class Blame:
    """The first op whose own check fails, or else the ops that sit on a kink."""

    op: Op | None = None
    fault: Mismatch | Misbehaviour | None = None
    kinked: list[str] = field(default_factory=list)


def node_alone(node: Node, recording: Recording) -> CheckedFunction:
    """One node's op, as a function of those of its inputs that the gradient flows to."""
    op = node.op
    assert op is not None
    pairs = enumerate(zip(node.inputs, op.rules, strict=True))
    chosen = [i for i, (source, rule) in pairs if rule and source in recording.graph]
    return lone_op(op, node.values, node.constants, chosen)


def blame(checked: CheckedFunction, upstream: Array, order: int) -> Blame:
    """Check every node of the checked function's graph, at the values that it had there."""
    recording = checked.record(checked.arrays)
    try:
        recording.pull(checked.shaped(upstream))
    except Misbehaviour as fault:
        return Blame(fault.op, fault)
    found = Blame()
    counts: dict[Op, int] = {}
    for node in reversed(recording.graph):
        if node.op is None or node not in recording.upstreams:
            continue
        counts[node.op] = counts.get(node.op, 0) + 1
        alone = node_alone(node, recording)
        if counts[node.op] > MAX_NODES or not alone.arrays:
            continue
        g = np.ravel(recording.upstreams[node]).astype(np.float64)
        report = Report(node.op.name)
        try:
            usable = np.isfinite(g).all() and g.any()
            examine(alone, g if usable else random_upstream(g.size), order, report)
        except (Mismatch, Misbehaviour) as fault:
            return Blame(node.op, fault)
        singular = report.doubts().keys() & {Doubt.EDGE, Doubt.JUMP}
        if (report.kinks or singular) and node.op.name not in found.kinked:
            found.kinked.append(node.op.name)
    return found
