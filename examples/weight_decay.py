"""PyTorch's SGD with the weight decay that a Normal prior implies reaches the MAP. Needs PyTorch."""

import numpy as np
import torch

import likeliest as lk

rng = np.random.default_rng(0)
x = rng.normal(size=(200, 3))
y = (x @ [1.5, -1.0, 0.0] + 0.5 + rng.logistic(size=200) > 0).astype(float)

prior = lk.Normal(0, 0.5)
fit = lk.fit(lk.Bernoulli(p=lk.Linear(coef=prior)), y, data=x)
decay = lk.weight_decay(prior, n=len(y))

torch.manual_seed(0)
layer = torch.nn.Linear(3, 1, dtype=torch.float64)
# The intercept has no prior, so the bias has no decay.
groups = [{"params": [layer.weight], "weight_decay": decay}, {"params": [layer.bias]}]
optimiser = torch.optim.SGD(groups, lr=2.0)
inputs, targets = torch.from_numpy(x), torch.from_numpy(y)
for _ in range(300):
    optimiser.zero_grad()
    torch.nn.functional.binary_cross_entropy_with_logits(layer(inputs)[:, 0], targets).backward()
    optimiser.step()

trained = np.array([*layer.weight[0].tolist(), layer.bias.item()])
print(f"weight decay: {decay:g}")
print("SGD:", trained.round(6))
print("MAP:", np.append(fit.params["p.coef"], fit.params["p.intercept"]).round(6))
