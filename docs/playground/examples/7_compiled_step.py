# A training step as plain NumPy
import tinygrad_edu as te
from tinygrad_edu import datasets, nn, optim

X, y = datasets.xor()
model = nn.MLP([2, 4, 1], activation="tanh", seed=0)
optimizer = optim.SGD(model.parameters(), lr=0.2)


@te.jit
def step(x, y):
    loss = nn.mse(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


for _ in range(500):
    step(X, y)
print(step.source)
