"""Agents fit one linear model, each on its own data, and mix in each other's weights without waiting."""

import argparse
import sys

import numpy as np
import numpy.typing as npt

import fanfold as ff

Floats = npt.NDArray[np.float64]

TRUE_WEIGHTS = np.array([0.1, -0.7, 0.5, 0.5])
SAMPLES = 200
LEARNING_RATE = 0.3


def draw_data(seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(SAMPLES, len(TRUE_WEIGHTS)))
    return inputs, inputs @ TRUE_WEIGHTS + rng.normal(scale=0.01, size=SAMPLES)


def mixed(states: list[tuple[int, Floats]]) -> Floats:
    """Count each by its iteration, so that an agent that lags does not pull the others back."""
    iterations, weights = zip(*states, strict=True)
    return np.asarray(np.average(weights, axis=0, weights=np.add(iterations, 1)))


def train(group: ff.Group, options: argparse.Namespace) -> None:
    row, column = group.grid(group.size // options.members, options.members)
    agent, is_leader = column.rank, row.rank == 0
    board = column.board("weights")  # the leaders are the first column
    inputs, targets = draw_data(seed=group.rank)
    weights = np.zeros_like(TRUE_WEIGHTS)
    if is_leader:
        board.publish((0, weights))
    group.barrier()

    if options.sleep and group.rank == 0:
        print("agent 0 sleeps until you press Enter", flush=True)
        sys.stdin.readline()

    heard = {}
    for iteration in range(options.iterations):
        if is_leader:
            news = {entry.owner.rank: entry.value for entry in board.fresh()}
            heard.update(news)
            weights = mixed([(iteration, weights), *news.values()])
        weights = row.broadcast(weights)
        gradient = row.allreduce(inputs.T @ (inputs @ weights - targets)) / (SAMPLES * row.size)
        weights -= LEARNING_RATE * gradient
        if is_leader:
            board.publish((iteration + 1, weights))

    if is_leader:
        error = np.linalg.norm(weights - TRUE_WEIGHTS)
        others = "".join(f"; saw agent {other} at {heard[other][0]}" for other in sorted(heard))
        print(f"agent {agent}: error {error:.4f} after {options.iterations} iterations{others}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=1, help="processes in each agent")
    parser.add_argument("--iterations", type=int, default=200)
    parser.add_argument("--sleep", action="store_true", help="hold agent 0 until a line of input comes")
    options = parser.parse_args()
    if options.iterations < 1:
        parser.error(f"--iterations must be at least 1, not {options.iterations}")
    with ff.join() as group:
        if options.members < 1 or group.size % options.members:
            parser.error(f"--members must divide the {group.size} processes, but is {options.members}")
        train(group, options)


if __name__ == "__main__":
    main()
