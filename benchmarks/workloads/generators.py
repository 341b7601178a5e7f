# Cheap user generators and lambdas, driven by loops in C: no user line is hot, only the calls.
# %% setup
import random

random.seed(0)
words = [str(random.random()) for _ in range(40_000)]


def lengths(items):
    for item in items:
        yield len(item)


def summarise(items):
    total = sum(lengths(items))
    longest = max(items, key=lambda item: len(item))
    return total, longest, sum(1 for item in items if item.endswith("7"))


# %% profile
for _ in range(40):
    summarise(words)
