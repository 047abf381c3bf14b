import os
import time

import fanfold as ff


def task(x):
    with open("ran", "a") as file:
        print(x, file=file)
    while x >= 20 and not os.path.exists("go"):
        time.sleep(0.01)
    return x * ff.task().rng.lognormal()
