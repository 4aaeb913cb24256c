"""Lesson 10: the kernel trick.

The point: classes that no line separates may be separable after a map φ. The dual needs only
inner products φ(x)·φ(z), and a kernel gives those without building φ. A straight margin in
feature space is then a curved one in input space.
"""

import math
from pathlib import Path

import numpy as np

from tinygrad_edu import datasets, plot
from tinygrad_edu.models import KernelSVM, LinearSVM, polynomial_features

Path("figures").mkdir(exist_ok=True)
np.set_printoptions(precision=3, suppress=True)

# The kernel (1 + x·z)² is the inner product of φ(x) = (1, √2 x₁, √2 x₂, x₁², √2 x₁x₂, x₂²).
quadratic = {"degree": 2, "gamma": 1, "coef0": 1}
x, z = np.array([1, 2]), np.array([3, -4])
phi_x, phi_z = polynomial_features([x, z], **quadratic)
print(f"phi(x)·phi(z) = {phi_x @ phi_z:g}, and (1 + x·z)² = {(1 + x @ z) ** 2}")
print(f"For 784 pixels and degree 5, phi would have {math.comb(784 + 5, 5):,} entries")

# So a linear SVM on the features and a kernel SVM on the inputs are the same classifier.
X, y = datasets.circles(60, seed=0)
features = polynomial_features(X, **quadratic)
by_map = LinearSVM(C=10).fit(features, y).decision_function(features)
by_kernel = KernelSVM("poly", C=10, **quadratic).fit(X, y).decision_function(X)
print(f"On two circles, their scores differ by {abs(by_map - by_kernel).max():.0e} at most")

# Five points on a line, where no single threshold works. f(x) = Σ α d k(xᵢ, x) + b does.
X, d = np.array([[1], [2], [4], [5], [6]]), [1, 1, -1, -1, 1]
five = KernelSVM("poly", C=100, **quadratic).fit(X, d)
parabola = np.polyfit(X[:, 0], five.decision_function(X), 2)
roots = np.sort(np.roots(parabola))
print(f"\nFive points: alpha = {five.alpha_}, b = {five.intercept_[0]:g}")
print("f(x) = {:.3f} x² {:+.3f} x {:+.3f}, with its roots at {}".format(*parabola, roots))
plot.boundary(five, X, d).figure.savefig("figures/10_five_points.png")


# Eight points in the plane, and a map with two features, so that both spaces can be drawn.
def phi(X):
    return np.column_stack([X[:, 0] ** 2, X[:, 0] * X[:, 1]])


X = np.array([[-2, -2], [-2, -1], [1, 2], [2, 1], [-2, 2], [0, 2], [0, -1], [2, -1]])
d = np.array([1, 1, 1, 1, -1, -1, -1, -1])
straight = LinearSVM(C=1000).fit(X, d)
mapped = LinearSVM(C=np.inf).fit(phi(X), d)
(w1, w2), b = mapped.coef_[0], mapped.intercept_[0]
print(f"\nEight points: a line gets {straight.score(X, d):.0%} right, and after phi:")
for point, image, f, alpha in zip(
    X, phi(X), mapped.decision_function(phi(X)), mapped.alpha_, strict=True
):
    print(f"  x = {point!s:7}  phi(x) = {image!s:7}  f = {f:4.1f}  alpha = {alpha:.1f}")
print(
    f"f(x) = {w1:g} x1² + {w2:g} x1 x2 {b:+g}, with a margin of {mapped.margin_:.3f} = sqrt(5)"
)
print(f"On the margin: {X[mapped.on_margin_].tolist()}")
print("Two of those have the same phi(x), so only the sum of their alpha is fixed.")
print("The last is on the margin, but has alpha = 0.")
for level in (0, 1):
    print(f"f = {level} is the hyperbola x2 = {(level - b) / w2:g} / x1 - {w1 / w2:g} x1")
print(f"f = -1 is their two asymptotes, x1 = 0 and x2 = -{w1 / w2:g} x1")

inputs, images = plot.boundary(mapped, X, d, feature_map=phi, limits=(-3.2, 3.2))
images.set(xlabel="x₁²", ylabel="x₁x₂")
inputs.figure.savefig("figures/10_feature_map.png")
