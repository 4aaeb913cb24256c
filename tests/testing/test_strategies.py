import numpy as np
import pytest
from hypothesis import given
from testing.effort import profile

from tinygrad_edu import Op, Tensor
from tinygrad_edu.testing import strategies, verify
from tinygrad_edu.testing.inputs.layouts import LAYOUTS, lay_out, layout_of
from tinygrad_edu.testing.inputs.value_sets import value_sets


@profile(40)
@given(strategies.shapes("(...,m,k), (...,k,3), (m), () -> (...,m,3)"))
def test_shapes_fit_the_signature(shapes):
    a, b, c, d = shapes
    assert (a[-1], b[-1], c, d) == (b[-2], 3, a[-2:-1], ())
    assert 0 not in np.broadcast_shapes(a[:-2], b[:-2])


@profile(40)
@given(strategies.arrays("(n),(n),(n)", [(0, 1), None, (None, -5)]))
def test_arrays_lie_in_their_domains(arrays):
    unit, anything, low = arrays
    assert np.all((unit > 0) & (unit < 1)) and np.all(low < -5)
    assert np.all((anything == 0) | ((abs(anything) >= 1e-6) & (abs(anything) <= 1e3)))


@pytest.mark.parametrize(
    "domain", [(0, np.inf), (-1, 1), (1e6, np.inf), (1e-20, 2e-20), (-1e30, 1e30), (5, 5.001)]
)
def test_every_domain_has_many_values(domain):
    values = {value for value_set in value_sets(domain) for value in value_set}
    assert len(values) > 100 and domain[0] < min(values) and max(values) < domain[1]


@profile(10)
@given(strategies.tensors((2, 3), dtype=np.float32), strategies.tensors("(...,n)", (0, None)))
def test_tensors(fixed, positive):
    assert isinstance(fixed, Tensor) and fixed.requires_grad
    assert (fixed.shape, fixed.dtype) == ((2, 3), np.float32)
    assert positive.ndim >= 1 and np.all(positive > 0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_keeps_the_values_and_can_be_written_down(layout):
    x = np.arange(6.0).reshape(2, 3)
    laid, written = lay_out(x, layout), eval(LAYOUTS[layout].format("x"))
    assert laid.tolist() == x.tolist() == written.tolist()
    assert layout_of(laid) == layout == layout_of(written)


def test_one_search_meets_every_kind_of_input():
    seen, upstreams = [], []

    def rule(g, out, a, b):
        seen.append((a, b))
        upstreams.append(g)
        return g

    verify(Op("add", np.add, rule, lambda g, out, a, b: g), "(...,m,n),(...,m,n)", seed=0)
    kinds = {
        "sizes that differ": lambda a, b: a.shape[-1] != a.shape[-2],
        "a size of 1": lambda a, b: a.shape[-1] == 1,
        "batch axes": lambda a, b: a.ndim > 3,
        "broadcasting": lambda a, b: a.shape != b.shape,
        "not contiguous": lambda a, b: not a.flags.c_contiguous and not a.flags.f_contiguous,
        "zeros": lambda a, b: (a == 0).any(),
        "ties": lambda a, b: (a == b).any() and len(np.unique(a)) > 1,
        "all negative": lambda a, b: a.size > 3 and (a < 0).all(),
        "all tiny": lambda a, b: a.size > 3 and 0 < abs(a).max() < 1e-4,
        "huge": lambda a, b: a.max() > 710 and a.min() < -710,
    }
    assert [name for name, test in kinds.items() if not any(test(*x) for x in seen)] == []
    assert any(g.min() < 0 < g.max() for g in upstreams)
