# A network learns XOR
import tinygrad_edu as te
from tinygrad_edu import datasets, nn, optim

X, y = datasets.xor()
model = nn.MLP([2, 4, 1], activation="tanh", seed=0)
optimizer = optim.SGD(model.parameters(), lr=0.2)

for epoch in range(501):
    loss = nn.mse(model(X), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if epoch % 100 == 0:
        print(f"epoch {epoch:3}  loss {loss:.6f}")

print(model(X).numpy().round(3))
te.draw(nn.mse(model(X), y), depth=1)
