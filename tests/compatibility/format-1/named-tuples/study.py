import collections

import fanfold as ff

Moments = collections.namedtuple("Moments", "first second")


def task(x):
    with open("ran", "a") as file:
        print(x, file=file)
    sample = x * ff.task().rng.lognormal()
    return Moments(sample, sample**2)
