# An SVM solves XOR
import tinygrad_edu as te
from tinygrad_edu.models import KernelSVM

X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
y = [-1, 1, 1, -1]

model = KernelSVM("poly", C=100, degree=2, gamma=1, coef0=1)
te.explain(model.fit(X, y))
