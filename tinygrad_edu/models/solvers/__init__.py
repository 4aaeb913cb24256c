"""Fast solvers. Each finds what the plain loop in its model's file finds.

- `duality`: the gap between the SVM's two objectives, which every solver must close.
- `newton`, `curvature`: the linear SVM by Newton's method.
- `dual`, `smo`, `finish`, `gram`: the kernel SVM by pair steps, then linear solves.
- `screening`, `lockstep`: the same for very many examples, and for many classes.
- `rosenblatt`: the perceptron's rule on many examples at once, and the pocket.
"""
