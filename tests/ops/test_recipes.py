"""Statistics, curves, decompositions and SciPy's functions, with their usual arguments."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import close
from numpy.linalg import cond, eigh, eigvalsh, norm, pinv, qr, svd, svdvals
from scipy import special

import tinygrad_edu as te

# x has the shape (2, 3, 4), m (4, 4), tall (5, 3), v and u (4,), and s (). `holes` is x with
# some NaN, and p is v moved into (0, 1). A name without np. is from linalg or scipy.special.
CALLS = """
eigvalsh(m) | eigvalsh(x @ x.mT) | eigh(m)
eigh(x[..., 1:]) | eigh(m).eigenvectors[:, -1] | eigh(m[:1, :1])
svd(m) | svd(x) | svd(tall, False) | svd(tall.T, full_matrices=False) | svd(tall[:4]).U
svd(tall).Vh | svd(x, compute_uv=False) | svdvals(tall) | svd(v[None], False)
qr(m) | qr(tall) | qr(x) | qr(tall, "r") | qr(tall.T, mode="complete")
pinv(m) | pinv(tall) | pinv(x, 1e-6)
lstsq(m, v) | lstsq(tall[:4], v) | lstsq(m[:, :2], m[:, 2:], rcond=None) | lstsq(x[0], v[:3])
lstsq([[1, 0], [1, 1], [1, 2], [1, 4]], v, -1)[:2] | lstsq([[1, 2]] * 4, v)[:2]
cond(m) | cond(x) | cond(m, -2) | cond(m, "fro") | cond(m, 1)
norm(m, 2) | norm(tall, -2) | norm(x, "nuc", (2, 0), True) | norm(x, 2, (1, 2))
matrix_norm(x) | matrix_norm(x, ord=2, keepdims=True) | matrix_norm(m, ord=1)
vector_norm(x) | vector_norm(x, axis=(0, 2), ord=3) | vector_norm(m, ord=np.inf, keepdims=True)
trace(x) | trace(m, offset=1) | diagonal(x, offset=-1) | tensordot(x, m, axes=1)
cross(tall, v[:3]) | cross(x, x**2, axis=1) | vecdot(x, v) | vecdot(m, m.T, axis=0)
np.matvec(x, v) | np.vecmat(v[:3], x) | np.unstack(x, axis=1) | np.cumulative_prod(v)
np.cumulative_sum(x, axis=-1, include_initial=True) | np.cumulative_sum(v, include_initial=True)
np.linspace(s, 3, 4) | np.linspace(0, v, 3, endpoint=False) | np.linspace(s, v, num=5)
np.linspace(s, 2, 1)
np.interp(m, [-1, 0, 1, 1.5], v) | np.interp(x, np.sort(u), v, left=s, right=7)
np.interp(s, [-9, 9], [0, 1]) | np.interp([0, 0.5, 1], [0, 1], v[:2]) | np.interp(v, [0], [3])
np.gradient(v) | np.gradient(x) | np.gradient(tall, 0.5, axis=0)
np.gradient(tall, [0, 1, 3, 4, 8], 2) | np.gradient(m, 2, axis=(1, 0))
np.gradient(v, np.cumsum(p)) | np.gradient(m, s) | np.gradient(v[:2], p[:2])
np.cov(v, u) | np.cov(m, x[0], ddof=0) | np.cov(tall, tall[:, 0], False, True) | np.cov(v)
np.cov([1, 2, 3, 5], v) | np.corrcoef(v, u) | np.corrcoef(tall, rowvar=False) | np.corrcoef(v)
np.quantile(x, 0.3) | np.quantile(x, [0, 0.5, 1], 1)
np.quantile(x, [0.3, 0.8], (2, 0), keepdims=True)
np.percentile(m, [[10, 25]], axis=0) | np.nanquantile(holes, [0.3, 1], (0, 2))
np.quantile(x, [0.1, 0.6], -1) | np.quantile(s, 1)
np.quantile(holes, 0.3, 2) | np.nanquantile(holes, [0.2, 0.7], 1) | np.nanpercentile(holes, 30)
np.nanmedian(holes, -1, keepdims=True) | np.nanmedian(holes) | np.nanprod(holes, 1)
np.nanmax(holes, 1) | np.nanmin(holes, keepdims=True) | np.nancumsum(holes, 2)
np.nancumprod(holes) | np.nanvar(holes, 2, ddof=1) | np.nanstd(holes) | np.nanstd(holes, axis=1)
np.partition(v, 1) | np.partition(x, (0, 2), 1) | np.partition(x, 9, None)
np.correlate(v, u[:2]) | np.correlate(v, u[:2], "same") | np.correlate(u[:2], v, "same")
np.correlate(u[:3], v, "full") | np.correlate(v, u, "same") | np.correlate(v, [1, 2])
np.tile(A=v, reps=2) | np.flip(m=x, axis=1) | inv(a=m) | det(a=m) | np.copysign(1, v)
np.choose([1, 0, 0, 1], (v, u)) | np.nanmean(holes, 1, float) | np.vstack([s, s]) | np.dstack(m)
np.select([m > 1, m > 0], [m**2, v], s) | np.select([v < 0, u < 0], [u, 2], -1)
np.block([[m, v[:, None]], [u, s]]) | np.block([v, s]) | np.block([[m, np.eye(4)]])
np.insert(v, 1, s) | np.insert(tall, 0, 1, axis=1) | np.insert(m, [1, 3], v, 0)
np.resize(v, (3, 3)) | np.choose([1, 0, 0, 1], [v, u]) | np.compress(v > 0, m, 1)
np.extract(m > 0, m) | np.diagflat(m[:2, :2], 1) | np.divmod(v, 0.7) | np.modf(3 * v)
np.insert(m, 2, u) | np.sinc(x) | np.sinc(v / 40) | np.sinc(v - v[0])
np.apply_along_axis(np.sum, 1, x)
np.apply_along_axis(lambda r, k: np.outer(r, r) * k, -2, x, s)
np.vander(v) | np.vander(v, 3, increasing=True) | np.polyfit(v, u, 2) | np.polyfit(v, m, 1)
np.polyfit([0, 1, 2, 3], v, 1) | np.bincount([2, 0, 2, 3], v) | np.bincount([1] * 4, u, 5)
expit(x) | log_expit(x) | logit(p) | erf(x) | erfc(x) | erfcx(v) | erfinv(2 * p - 1) | ndtr(x)
log_ndtr(9 * x) | ndtri(p) | gamma(p - 2) | gammaln(5 * p) | digamma(p) | psi(p - 1)
beta(p, 2) | betaln(p, p[:, None]) | xlogy(m, p) | xlog1py(m, p) | entr(p)
rel_entr(p, p[::-1]) | kl_div(p, [1, 2, 3, 4]) | xlogy([0, 1, 0, 1], p)
"""
every_call = pytest.mark.parametrize(
    "call", [call.strip() for line in CALLS.strip().splitlines() for call in line.split(" | ")]
)
SHAPES = {"x": (2, 3, 4), "m": (4, 4), "tall": (5, 3), "v": (4,), "u": (4,), "s": ()}


def sample(seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return {name: np.array(rng.normal(size=shape), dtype) for name, shape in SHAPES.items()}


def run(call, inputs):
    """The results of the call, as a tuple."""
    if call.startswith("np.") and not hasattr(np, call[3 : call.index("(")]):
        pytest.skip("needs a newer NumPy")
    holes = np.where(np.arange(24).reshape(2, 3, 4) % 7 == 1, np.nan, inputs["x"])
    names = {**vars(special), **vars(np.linalg), **inputs, "np": np, "holes": holes}
    out = eval(call, names | {"p": 0.5 + 0.45 * np.tanh(inputs["v"])})
    return out if isinstance(out, tuple) else (out,)


@every_call
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_are_numpys(call, dtype):
    inputs = sample(0, dtype)
    tensors = {name: te.Tensor(x, requires_grad=True) for name, x in inputs.items()}
    for out, expected in zip(run(call, tensors), run(call, inputs), strict=True):
        assert (out.shape, out.dtype) == (expected.shape, expected.dtype)
        with te.no_grad():
            tolerance = 300 * np.finfo(dtype).eps
            np.testing.assert_allclose(np.asarray(out), expected, tolerance, tolerance)


@every_call
def test_derivatives_match_difference_quotients(call):
    inputs, direction, h = sample(1), sample(2), 1e-6

    def f(t):
        outs = run(call, {name: inputs[name] + t * direction[name] for name in inputs})
        flat = np.concatenate([np.ravel(out) for out in outs])
        return np.sin(np.where(np.isnan(flat), 0, flat) / 10) @ np.cos(np.arange(flat.size))

    slope = te.grad(f)
    close(slope(0.0), (f(h) - f(-h)) / (2 * h), 1e-6)
    close(te.grad(slope)(0.0), (slope(h) - slope(-h)) / (2 * h), 1e-6)
    close(te.jvp(f, (0.0,), (1.0,))[1], slope(0.0), 1e-10)


# Repeated eigenvalues and singular values

TURN = qr(sample(0)["m"])[0]
REPEATED = {
    "identity": np.eye(4),
    "diagonal": np.diag([1.0, 1, 3, 3]),
    "turned": TURN @ np.diag([1.0, 1, 3, 3]) @ TURN.T,
    "turned identity": TURN @ TURN.T,
}
at_ties = pytest.mark.parametrize("a", REPEATED.values(), ids=list(REPEATED))
SPECTRA = [eigvalsh, svdvals, lambda a: eigh(a)[0], lambda a: svd(a)[1]]


def quotients(f, a, h=1e-6):
    steps = h * np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([(f(a + step) - f(a - step)) / (2 * h) for step in steps], a.shape)


def matrix_function(f, a):
    w, u = eigh(a)
    return u * f(w) @ u.T


@at_ties
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_a_symmetric_function_of_repeated_values_gets_its_gradient(spectrum, a):
    for of in (np.sum, np.prod, lambda w: np.log(w).sum(), lambda w: ((w - 1) ** 2).sum()):
        f = lambda a, of=of: of(spectrum(a))
        close(te.grad(f)(a), quotients(f, a), 1e-7)
        hessian, direction = te.hessian(f)(a), sample(3)["m"]
        right = quotients(lambda a, f=f, d=direction: np.sum(te.grad(f)(a) * d), a)
        found = np.tensordot(direction, hessian)
        assert np.all(np.isnan(found) | np.isclose(found, right, atol=1e-6))


@at_ties
@pytest.mark.parametrize(
    "f",
    [
        lambda a: eigvalsh(a)[-1],
        lambda a: norm(a, 2),
        cond,
        lambda a: eigh(a)[1][0, 0] ** 2,
        lambda a: svd(a).U[:, 0].sum() ** 2,
        # These have a gradient, which the eigenvectors cannot carry.
        lambda a: matrix_function(np.sqrt, a).sum(),
        lambda a: matrix_function(np.log, a)[1, 0],
    ],
)
def test_what_splits_a_tie_gives_nan(f, a):
    assert np.isnan(te.grad(f)(a)[1, 0])
    assert np.isnan(te.jvp(f, (a,), (np.ones((4, 4)),))[1])


def test_the_other_values_and_vectors_keep_their_gradients():
    a = TURN[:, :2] * [1, 3] @ TURN[:, :2].T  # the eigenvalue 0 repeats, up to rounding
    for f in (
        lambda a: (eigh(a)[1][:, -2:] ** 2 * TURN[:, :2]).sum() + eigvalsh(a)[-1],
        lambda a: (svd(a[:, 1:], False)[0][:, 0] ** 2) @ TURN[0] + norm(a, 2),
        lambda a: svd(a[:, 2:] + 1).U[:, 0] ** 2 @ TURN[0],
        lambda a: (svdvals(a) ** 2).sum(),
    ):
        close(te.grad(f)(a), quotients(f, a), 1e-7)


@pytest.mark.parametrize(("f", "root"), [(np.log, 1.0), (np.positive, 0.0)])
def test_a_factor_of_zero_does_not_hide_a_tie(f, root):
    gradient = te.grad(lambda a: matrix_function(f, a).sum())(np.diag([root, root, 2]))
    assert np.isnan(gradient[1, 0])


def test_below_full_rank_there_is_no_gradient():
    a = np.array([[1.0, 2], [2, 4], [3, 6]])
    for f in (pinv, lambda a: qr(a).Q, lambda a: norm(a, "nuc"), lambda a: svd(a, False).U):
        assert np.isnan(te.grad(lambda a, f=f: f(a).sum())(a)).all()
    for order in (2, "nuc"):  # like every norm
        assert not te.grad(norm)(0 * a, order).any()


@np.errstate(invalid="ignore")
@pytest.mark.filterwarnings("ignore:All-NaN slice", "ignore:Mean of empty slice")
def test_edges():
    close(te.grad(te.grad(np.sinc))(0.0), -(np.pi**2) / 3)
    close(te.grad(special.log_ndtr)(-1e4), 1e4 + 1e-4, 1e-12)
    assert te.grad(special.log_ndtr)(50.0) == 0
    assert te.grad(lambda y: special.xlogy(0, y))(0.0) == 0
    assert not te.grad(np.nanstd)(np.array([0.1, np.nan, 0.1, 0.1])).any()
    close(te.grad(np.nanmax)(np.array([2, np.nan, 2])), [0.5, 0, 0.5])
    close(te.grad(lambda x: np.fmax(x, [np.nan, 1, 5]).sum())(np.ones(3)), [1, 0.5, 0])
    assert np.bincount(te.Tensor([0, 2, 2])).tolist() == [1, 0, 2]
    assert np.nanmedian(te.Tensor([-np.inf, -np.inf, 1])).item() == -np.inf
    unknown = te.Tensor([np.nan, np.nan], requires_grad=True)
    for f in (np.nanmax, np.nanmedian, np.nanvar, np.nanstd):
        assert np.isnan(f(unknown).item())
    assert np.isnan(np.nanvar(te.Tensor([1.0, np.inf])).item())


def test_rounding_tracked_values_into_whole_numbers_is_refused():
    with pytest.raises(TypeError, match="gradient"):
        np.insert([1, 2], 0, te.Tensor(0.5, requires_grad=True))


def test_a_tracked_fraction_of_a_quantile_is_refused():
    q = te.Tensor(0.25, requires_grad=True)
    with pytest.raises(TypeError, match="no rule for q"):
        np.quantile([3, 1, 2], q)
    assert np.quantile([3, 1, 2], q.detach()) == 1.5


@pytest.mark.parametrize(
    ("option", "call"),
    [
        ("UPLO", 'eigh(m, UPLO="U")'),
        ("rtol", "pinv(tall, rtol=1e-6)"),
        ("axis", "np.linspace(s, v, axis=1)"),
        ("edge_order", "np.gradient(v, edge_order=2)"),
        ("method", 'np.percentile(x, 30, method="nearest")'),
        ("w", "np.polyfit(v, m, 1, w=p)"),
    ],
)
def test_a_rare_option_needs_untracked_tensors(option, call):
    inputs = sample(0)
    tensors = {name: te.Tensor(x, requires_grad=True) for name, x in inputs.items()}
    with pytest.raises(TypeError, match=f"with {option}= has no gradient rule"):
        run(call, tensors)
    with te.no_grad():
        close(run(call, tensors)[0], run(call, inputs)[0])


def test_a_rare_option_by_position_is_named_too():
    with pytest.raises(TypeError, match="eigvalsh with so many arguments has no gradient rule"):
        np.linalg.eigvalsh(te.Tensor(np.eye(2), requires_grad=True), "U")


def test_equal_values_that_are_sorted_each_keep_one_gradient():
    x, weights = np.array([2.0, 1, 2, 0]), np.array([1.0, 10, 100, 1000])
    close(te.grad(lambda x: np.sort(x) @ weights)(x), [100, 10, 1000, 1])
    assert sorted(te.grad(lambda x: np.partition(x, 1) @ weights)(x)) == list(weights)


def test_a_convolution_needs_no_matrix_of_windows():
    x = np.ones(3000)
    tracemalloc.start()
    gradient = te.grad(lambda x: np.convolve(x, x).sum())(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    close(gradient, 2 * x.sum() * x)
    assert peak < 100 * x.nbytes


def test_scipy_is_not_imported_for_a_user_who_has_not():
    code = (
        "import sys, numpy as np, tinygrad_edu as te\n"
        "np.nextafter(te.Tensor(1.0), 2), te.grad(np.sinc)(0.5)\n"
        "assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
