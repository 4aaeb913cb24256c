# The perceptron learns AND
import tinygrad_edu as te
from tinygrad_edu.models import Perceptron

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
d = [-1, -1, -1, 1]

model = Perceptron(lr=0.5, shuffle=False, standardize=False, record=True)
te.explain(model.fit(X, d))
