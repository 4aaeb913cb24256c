"""Ordinary NumPy code, unchanged: the same values and dtypes, and the right derivatives."""

import numpy as np
import pytest
from helpers import close

import tinygrad_edu as te

# Each line is run with x of shape (2, 3, 4), m (4, 4), v (4,) and s (): arrays, then tensors.
PROGRAMS = """
-x + 2 * v - m[0] / (3 + s) + abs(x) ** 1.5 + 2**v + (+v) % 0.3 + v // 0.3
np.clip(x, -0.5, v) + x.clip(max=0.2) + np.round(x, 1) + np.fabs(x) + np.deg2rad(x)
np.where(x > v, x, s) + np.nan_to_num(x) + np.logaddexp2(x, v) + np.fix(3 * x)
x.sum((0, 2), keepdims=True) * np.mean(x, -1)[..., None] + np.add.reduce(x)
np.prod(x, (2, 0)) + x.prod() + x.max((0, -1)) + np.amin(x, (0, 2)) + np.ptp(x)
np.var(x, 1, ddof=1) + x.std(axis=1) + np.std(x, ddof=2, keepdims=True)
np.average(x, 2, v**2) + np.average(x) + np.average(x, weights=x**2)
np.average(x, (2, 0), weights=m[:, :2] ** 2, keepdims=True)
np.average(x, 1, [1, 2, 3], returned=True)[0] + np.nanmean(x, 1)
x.cumsum() + np.cumprod(x)
np.cumsum(x, 1) + x.cumprod(-1) + np.sort(x, 0) + np.sort(x, None)[3]
np.diff(x, 2) + np.diff(x, axis=0).sum() + np.diff(v, prepend=0, append=s)[:2]
np.median(x, (0, 2)).sum() + np.median(x, 1) + np.median(x)
np.median(x, -1, keepdims=True)
s.sum() + s.mean() + s.max() + s.prod() + s.reshape(1, 1) + s[None] + s[()] + s.T
x.reshape(4, -1) + np.reshape(x, (4, 6), order="F") + x.ravel()[:6] + x.flatten()[6:12]
x.T + x.transpose(2, 1, 0) + np.swapaxes(x, 0, -1) + np.moveaxis(x, [0, 1], [2, 1])
np.transpose(x, (1, -1, 0)) + np.rollaxis(x, 0, 3) + x.mT.sum()
np.expand_dims(x, (0, 2)).squeeze(0) + np.atleast_2d(v) + np.atleast_3d(s)
np.broadcast_to(v, (3, 4)) * np.broadcast_arrays(s, x)[0]
np.concatenate([x, x[:, :1], np.ones((2, 2, 4), x.dtype)], -2)
np.concatenate([m, v], None) + np.append(m, v) + np.hstack([s, *m, v[:3]])
np.stack([v, 2 * v], -1) + np.column_stack([v, m[0]]) + np.vstack([v, m])[:4, :2]
np.stack([v * i for i in range(150)]) + np.dstack([v, v]).sum()
np.split(x, 2, -1)[1] + np.array_split(x, 3, 2)[0] + np.hsplit(x, [1, 9])[0][..., 2:]
np.pad(m, 1) + np.pad(m, ((2, 0), (0, 2)), constant_values=3) + np.pad(v, (2, 0), "edge")
np.pad(v, 7, "reflect") + np.pad(v, 7, mode="wrap") + np.pad(v, 7, "symmetric")
np.tile(v, (2, 2)) + np.repeat(v, [1, 0, 3, 4]) + m.repeat(2, axis=1)[:2]
np.flip(x) + np.flip(x, (0, 2)) + np.fliplr(x) + np.roll(x, 5) + np.roll(x, -1, 1)
x[1, ::-2, None, 1:] + x[..., 0, 1:] + x[-1, -1, -1]
x[[0, 0, 1], :, [3, 3, 0]] + x[np.array([[1], [0], [1]]), 0, [0, 0, 2]]
x[x > 0].sum() + m[v > 0].sum() + m[:, [True, False, True, False]] + m[[]].sum()
v[np.argsort(v)] + np.take(x, [5, 5, -1, 0]) + m.take(1, axis=1) + np.delete(x, 3)[:4]
np.take_along_axis(x, np.argmax(x, 1, keepdims=True), 1)
x.astype(np.float64) + np.copy(x)
x @ m + (x @ v)[..., None] + v @ m + v @ v + (v @ x.mT)[..., None] + (m @ v)
x[:, None] @ np.stack([m, m.T, m]) + (m @ x.mT).sum()
np.dot(x, m) + np.dot(s, v) + v.dot(v) + np.dot(m, x.mT).sum() + np.dot(x, v)[..., None]
np.outer(v, m) + np.inner(m, v)[:, None] + np.vdot(m, m) + np.subtract.outer(v, m.ravel())
np.tensordot(x, m, 1) + np.tensordot(m, m) + np.tensordot(x, x, ([1, 0], [1, 0]))[0]
np.kron(m, v[:2]) + np.cross(v[:3], m[:, 1:]).sum() + np.vecdot(m, v)[:, None]
np.einsum("...i,ij", x, m) + np.einsum("ii", m) + np.einsum("ii->i", m) + np.einsum(",i", s, v)
np.einsum("bij,jk,k->b", x, m, v) + np.einsum("ba", m)[0, :2] + np.einsum("ijk->i", x)
np.einsum("ij,ij->j", m, m[:1]) + np.einsum("...j,...j", x, x[0, :1]).sum()
np.trace(x, 1, 1, 2) + m.trace() + np.diag(m, 2) + x.diagonal().sum()
np.diag(v) + np.tril(m, -1) + np.triu(v) + np.diag(v[1:], -1)
np.linalg.norm(x) + np.linalg.norm(x, 1, 0) + np.linalg.norm(x, 3, 0) + np.linalg.norm(v, 0)
np.linalg.norm(m, "fro") + np.linalg.norm(m, 1) + np.linalg.norm(x, np.inf, (2, 1))
np.linalg.norm(v, -np.inf, keepdims=True)
np.linalg.solve(m + 5 * eye, v) + np.linalg.solve(m + 5 * eye, x.mT).mT
np.linalg.solve(np.stack([m, m.T]) + 5 * eye, v) + np.linalg.inv(m - 5 * eye)[:2]
np.linalg.det(x[..., :3]) + np.linalg.det(np.pad(m, 1) + np.eye(6, dtype=m.dtype))
np.linalg.slogdet(m - 3 * eye)[1] + np.linalg.slogdet(m).sign
np.linalg.cholesky(m + 6 * eye) + np.linalg.cholesky(m + 6 * eye, upper=True)
np.linalg.matrix_power(m, 3) + np.linalg.matrix_power(m + 5 * eye, -2)
np.float_power(v, 2) + np.copysign(v, m) + np.fmax(v, m) + np.fmin(v, np.nan) + np.rot90(m)
np.polyval(v, m) + np.polyval([1, 2], s) + np.trapezoid(x, v).sum() + np.trapezoid(m, axis=0)
np.convolve(v, m[0, :2], "same") + np.convolve(v[:3], v)[:4] + np.convolve(v, v, "valid")
np.meshgrid(v, m[0, :2])[0] * np.meshgrid(v[:2], v, indexing="ij")[1]
np.cov(m) + np.cov(x[0], rowvar=False, ddof=0) + np.cov(v)
np.take(v, [5, -7], mode="wrap") + np.take(m, [True, False], 1) + np.take(x, [], 0).sum()
np.diff(x[:0], axis=0, prepend=s, append=2 * s) + np.prod(x[:0], 0) + np.inner(s, m)[0]
y = m * 1; row = np.take(y, 1, 0); row[0] = s; y + row
y = x * 2; y[y > 0.5] = 0; y[0] = v; y[1, 1][2:] = s; y[:, 0] += v; y *= x; y
y = v * 1; y[[0, 0, 2]] = m[0, :3]; y[[1, 1]] += s; y[:2] = m[:1, :2]; y
y = np.zeros_like(m); y[0] = v; row = y[1]; row += v**2; np.add.at(y, ([2, 2], 0), s); y
y = m.copy(); y.sort(0); y @= m; y /= 2; np.exp(y / 9, out=y); y
y = np.full_like(m, s); np.put_along_axis(y, np.argsort(m)[:, :2], m[:, 2:], 1); y
""".strip().splitlines()

SHAPES = {"x": (2, 3, 4), "m": (4, 4), "v": (4,), "s": ()}


def sample(seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return {name: np.array(rng.normal(size=shape), dtype) for name, shape in SHAPES.items()}


def run(program, inputs):
    *statements, result = program.split("; ")
    names = {"np": np, "eye": np.eye(4, dtype=inputs["m"].dtype), **inputs}
    exec("\n".join(statements), names)
    return eval(result, names)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_are_numpys(program, dtype):
    inputs = sample(0, dtype)
    expected = run(program, inputs)
    out = run(program, {k: te.Tensor(v, requires_grad=True) for k, v in inputs.items()})
    assert out.dtype == expected.dtype
    close(out.data, expected, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_match_difference_quotients(program):
    inputs, direction, h = sample(1), sample(2), 1e-6
    weights = np.random.default_rng(3).normal(size=np.shape(run(program, inputs)))

    def f(t):
        moved = {name: inputs[name] + t * direction[name] for name in inputs}
        return (np.sin(run(program, moved) / 10) * weights).sum()

    slope = te.grad(f)
    close(slope(0.0), (f(h) - f(-h)) / (2 * h), 1e-6)
    close(te.grad(slope)(0.0), (slope(h) - slope(-h)) / (2 * h), 1e-6)
    close(te.jvp(f, (0.0,), (1.0,))[1], slope(0.0), 1e-10)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_jacobian_holds_the_gradients_of_its_rows(program):
    inputs = sample(1)
    out, pull = te.vjp(lambda named: run(program, named), inputs)
    weights = np.random.default_rng(3).normal(size=out.shape)
    for name, block in te.jacobian(lambda named: run(program, named))(inputs).items():
        close(np.tensordot(weights, block, out.ndim), pull(weights)[0][name], 1e-10)


def test_a_tensor_can_give_the_positions_in_an_array():
    a = np.array([[1.0, 2], [3, 4]])
    assert np.take_along_axis(a, te.Tensor([[1], [0]]), 1).tolist() == [[2], [3]]
    assert np.delete(a, te.Tensor(0), 0).tolist() == [[3, 4]]


def test_queries_give_plain_arrays():
    x = te.Tensor([3.0, 1.0], requires_grad=True)
    for result in (x > 2, x == x, np.isnan(x), np.argsort(x), np.where(x)[0], np.ones(2) < x):
        assert type(result) is np.ndarray
    assert x.argmin() == 1
    assert 3.0 in x


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: x.repeat(2, 1, 1), "only repeats, axis"),
        (lambda x: x.sum(1, True), "keepdims= or ddof= by name"),
        (lambda x: np.var(x, 0, None, None, 1), "keepdims= or ddof= by name"),
        (lambda x: np.nansum(x, where=x > 0), "np.nansum with where="),
        (lambda x: np.vecdot(x, x[0, :1]), "inner sizes"),
        (lambda x: np.einsum("ijk", x), "too many subscripts"),
        (lambda x: np.linalg.matrix_power(x, 0.5), "integer"),
        (lambda x: np.convolve(x, x[0]), "too deep"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call(te.Tensor(np.eye(2), requires_grad=True))
