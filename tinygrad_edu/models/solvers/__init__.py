"""Fast solvers. Each finds what the plain loop in its model's file finds.

- `duality`: the gap between the SVM's two objectives, which every solver must close.
- `newton`: the linear SVM by Newton's method.
- `dual`, `smo`, `finish`: the kernel SVM by pair steps, then linear solves.
- `machines`: its shortcuts for many classes, and for very many examples.
- `rosenblatt`: the perceptron's rule on many examples at once, and the pocket.
"""
