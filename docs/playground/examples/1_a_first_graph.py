# A first graph
import tinygrad_edu as te

a = te.Tensor(2.0, requires_grad=True, name="a")
b = te.Tensor(-3.0, requires_grad=True, name="b")
c = te.Tensor(10.0, requires_grad=True, name="c")

u = (a * b).named("u")
loss = (u + c) ** 2
loss.backward()
print("a.grad =", a.grad)

# A picture or a page on a line by itself is shown.
te.draw(loss)
