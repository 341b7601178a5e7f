# 20,000 steps of 10–20 µs, each of which calls a few small functions.
# %% setup
import numpy as np

weights, inputs = np.zeros(16), np.random.default_rng(0).random((32, 16))


def gradient(weights):
    error = inputs @ weights - 1
    return inputs.T @ error / len(error)


def update(weights, rate):
    change = rate * gradient(weights)
    return weights - change, float(np.linalg.norm(change))


# %% profile
for _ in range(20_000):
    weights, size = update(weights, 0.01)
    weights = weights.clip(-1, 1)
