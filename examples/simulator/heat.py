#!/usr/bin/env python3
"""Stands for an external simulator: it reads `plate.json`, writes into its directory, and prints a number."""

import json
import os
import sys
from pathlib import Path

import numpy as np

plate = json.loads(Path("plate.json").read_text())
field = np.random.default_rng(int(sys.argv[1])).random((plate["size"], plate["size"]))
with open("history.txt", "x") as history:
    for _ in range(plate["steps"]):
        field[1:-1, 1:-1] = (field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2]) / 4
        print(field[1:-1, 1:-1].max(), file=history)
np.save("field.npy", field)
given = {name: os.environ.get(name) for name in ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")}
Path("resources.json").write_text(json.dumps(given))
print(field.mean())
