"""Score gradient checkers on two corpora of wrong and right rules, and print Markdown tables.

    python benchmarks/checkers.py [--seeds N] [--corpus first|second]

A wrong rule should be rejected, and a right one accepted. Each count is the mean over the
seeds, with its range where the seeds differ. Every checker runs with its default settings.
The one-point checkers share a point: normal values, or uniform ones inside a domain.
"""

import argparse
import runpy
import statistics
import time
from pathlib import Path

import hypothesis
import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tinygrad_edu import Op
from tinygrad_edu.testing import GradientError, gradcheck, strategies, verify
from tinygrad_edu.testing.inputs.shrinking import no_files
from tinygrad_edu.testing.inputs.signature import parse
from tinygrad_edu.testing.inputs.value_sets import intervals

FOLDER = Path(__file__).parent.parent / "tests" / "testing" / "corpora"
CORPORA = {"first": "gradient_rules.py.txt", "second": "more_rules.py.txt"}


def in_torch(case):
    """The case as a PyTorch function. Like our engine, it sums a broadcast gradient down."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, *inputs):
            context.inputs = [x.detach().numpy() for x in inputs]
            context.out = np.array(case.forward(*context.inputs), float)
            return torch.from_numpy(context.out.copy())

        @staticmethod
        def backward(context, g):
            if g is None:
                return (None,) * len(case.rules)
            parts = [rule(g.numpy(), context.out, *context.inputs) for rule in case.rules]
            return tuple(
                torch.from_numpy(np.array(part, float)).sum_to_size(x.shape)
                for part, x in zip(parts, context.inputs, strict=True)
            )

    return Function.apply


def torch_check(case, arrays):
    inputs = [torch.tensor(x, requires_grad=True) for x in arrays]
    torch.autograd.gradcheck(in_torch(case), inputs)


def random_point(case, seed):
    """Ordinary inputs, as one would make for a quick check: sizes from 2 to 4."""
    rng = np.random.default_rng(seed)
    inputs = parse(case.signature)
    sizes = {axis: int(rng.integers(2, 5)) for axes in inputs for axis in axes}
    shapes = strategies.fill_in(inputs, sizes, ((3,),) * len(inputs))
    return [
        rng.normal(size=shape) if low == -np.inf else rng.uniform(low, min(high, 2), shape)
        for shape, (low, high) in zip(shapes, intervals(case.domain, len(shapes)), strict=True)
    ]


def torch_at_a_point(case, seed):
    torch_check(case, random_point(case, seed))


def ours_at_a_point(case, seed):
    gradcheck(Op(case.name, case.forward, *case.rules), *random_point(case, seed))


def torch_in_a_search(case, seed):
    """PyTorch's checker on Hypothesis's own floats, in the range that the corpora promise."""

    def elements(low, high):
        floats = st.floats(max(low, -1e3), min(high, 1e3))
        floats = floats.map(lambda x: x if abs(x) >= 1e-6 else 0.0)
        return floats.filter(lambda x: low < x < high)

    def arrays(shapes):
        pairs = zip(shapes, intervals(case.domain, len(shapes)), strict=True)
        return st.tuples(*(hnp.arrays(float, s, elements=elements(*d)) for s, d in pairs))

    @hypothesis.seed(seed)
    @hypothesis.settings(
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.shapes(case.signature, max_side=4).flatmap(arrays))
    def search(inputs):
        hypothesis.assume(np.isfinite(case.forward(*inputs)).all())
        torch_check(case, inputs)

    with no_files():
        search()


def ours_in_a_search(case, seed):
    verify(Op(case.name, case.forward, *case.rules), case.signature, case.domain, seed=seed)


# Each with what it raises to reject a rule. PyTorch lets a crashing rule's own error through.
CHECKERS = {
    "`torch.autograd.gradcheck`, one point": (torch_at_a_point, Exception),
    "`gradcheck`, the same point": (ours_at_a_point, GradientError),
    "Hypothesis around `torch.autograd.gradcheck`": (torch_in_a_search, Exception),
    "`verify`": (ours_in_a_search, GradientError),
}


def rejections(checker, cases, seeds, times):
    """How many of the cases a checker rejects, for each seed."""
    check, rejection = checker
    counts = [0] * seeds
    for seed in range(seeds):
        for case in cases:
            start = time.process_time()
            try:
                check(case, seed)
            except rejection:
                counts[seed] += 1
            times.append(time.process_time() - start)
    spread = f" ({min(counts)} to {max(counts)})" if len(set(counts)) > 1 else ""
    return f"{statistics.mean(counts):.3g}{spread}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--corpus", choices=CORPORA)
    options = parser.parse_args()
    torch.set_num_threads(1)
    np.seterr(all="ignore")
    for name in [options.corpus] if options.corpus else CORPORA:
        corpus = runpy.run_path(str(FOLDER / CORPORA[name]))
        wrong, right = corpus["WRONG"], corpus["RIGHT"]
        print(f"\nThe {name} corpus, {options.seeds} seed(s), PyTorch {torch.__version__}\n")
        print(
            f"| checker | wrong rules caught, of {len(wrong)} | false alarms, of {len(right)} "
            "| median seconds a rule |\n| --- | --- | --- | --- |"
        )
        for label, checker in CHECKERS.items():
            times = []
            counts = [rejections(checker, c, options.seeds, times) for c in (wrong, right)]
            median = statistics.median(times)
            print(f"| {label} | {counts[0]} | {counts[1]} | {median:.3f} |", flush=True)


if __name__ == "__main__":
    main()
