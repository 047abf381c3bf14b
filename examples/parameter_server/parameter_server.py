"""A logistic regression whose weights are sharded among servers, and whose data among workers."""

import argparse
import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import fanfold as ff

Vector: TypeAlias = NDArray[np.float64]

FEATURES = 50
ROWS = 1000
LEARNING_RATE = 2.0


def draw(seed: int) -> tuple[Vector, Vector]:
    truth = np.random.default_rng(0).normal(size=FEATURES)
    features = np.random.default_rng([1, seed]).normal(size=(ROWS, FEATURES))
    return features, (features @ truth > 0).astype(float)


def serve(g: ff.Group, steps: int) -> None:
    shard = np.array_split(np.zeros(FEATURES), len(g.servers))[g.servers.index(g.me)]
    for _ in range(steps):
        # In rank order, and not as they come, so that every run gives the same bits.
        shard -= LEARNING_RATE * sum(g.recv(worker) for worker in g.workers) / len(g.workers)
        for worker in g.workers:
            g.send(shard, worker)


def work(g: ff.Group, steps: int) -> Vector:
    features, labels = draw(g.rank)
    weights = np.zeros(FEATURES)
    for _ in range(steps):
        chances = 1 / (1 + np.exp(-features @ weights))
        gradient = features.T @ (chances - labels) / ROWS
        for server, part in zip(g.servers, np.array_split(gradient, len(g.servers)), strict=True):
            g.send(part, server)
        weights = np.concatenate([g.recv(server) for server in g.servers])
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps

    with ff.join() as g:
        if not g.servers:
            raise SystemExit("start it with servers: fanfold launch -n 4 -s 2 -- python parameter_server.py")
        if g.role == "server":
            return serve(g, steps)
        weights = work(g, steps)
        features, labels = draw(len(g.workers))
        accuracy = np.mean((features @ weights > 0) == labels)
        digest = hashlib.sha256(weights.tobytes()).hexdigest()[:12]
        print(f"worker {g.rank}: test accuracy {accuracy:.3f}, weights {digest}")


if __name__ == "__main__":
    main()
