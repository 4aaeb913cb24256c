"""Lesson 1: vectors, matrices and linear systems.

The point: a matrix times a vector is one inner product for each row, so each row of Ax = b
is a line. Two lines cross once, lie on top of each other, or never meet, and Gauss–Jordan
elimination tells which.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import plot
from tinygrad_edu.linalg import gauss_jordan

Path("figures").mkdir(exist_ok=True)

# Vectors add entry by entry. The inner product multiplies entry by entry, and then sums.
u, v = np.array([1, -2, 3]), np.array([3, 2, -1])
total, inner = u + v, u @ v
angle = np.degrees(np.arccos(inner / np.sqrt((u @ u) * (v @ v))))
print(f"u + v = {total}")
print(f"u · v = {inner}: negative, because the angle between them is {angle:.0f}°, above 90°")

M = np.array([u, v])
print(f"M v = {M @ v} = (u · v, v · v), for the matrix M with the rows u and v")

systems = [
    ([[1, -1], [1, 1]], [7, 5]),
    ([[1, -1], [2, -2]], [7, 14]),
    ([[1, -1], [2, -2]], [7, 13]),
]
figure, panels = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
results = []
for (A, b), panel in zip(systems, panels, strict=True):
    result = gauss_jordan(A, b)
    results.append(result)
    print(f"\n--- rank of A: {result.rank}, rank of [A | b]: {result.rank_augmented}\n{result}")
    plot.lines(A, b, panel, limits=[(-1, 11), (-8, 4)])
figure.savefig("figures/01_lines.png")

# The same steps work at any size. With three equations in four unknowns, one unknown is free.
wide = gauss_jordan([[2, 4, 1, 1], [1, 3, 2, -1], [3, 7, 3, 2]], [5, 2, 8])
print(f"\n--- Three equations in four unknowns\n{wide.conclusion()}")
