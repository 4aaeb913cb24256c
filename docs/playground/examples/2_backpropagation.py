# Backpropagation, step by step
import tinygrad_edu as te
from tinygrad_edu import nn

model = nn.MLP([2, 2, 1], activation="sigmoid", seed=0)
loss = nn.squared_error(model([1.0, 0.5]), [1.0])
print("loss =", loss.item())

te.explain(loss)
