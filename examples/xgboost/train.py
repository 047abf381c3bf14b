"""Trains one boosted model on data of which each worker holds only a part."""

import argparse
import hashlib

import numpy as np
import xgboost as xgb

from fanfold.dmlc import xgboost_args


def draw(seed: int, rows: int) -> xgb.DMatrix:
    """Points, labelled by whether they lie outside a sphere. A real job would read its own shard here."""
    features = np.random.default_rng(seed).normal(size=(rows, 4))
    return xgb.DMatrix(features, (features**2).sum(axis=1) > 3.4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--rows", type=int, default=2000, help="of each worker")
    options = parser.parse_args()

    with xgb.collective.CommunicatorContext(**xgboost_args()):
        rank, size = xgb.collective.get_rank(), xgb.collective.get_world_size()
        settings = {"objective": "binary:logistic", "eval_metric": "error", "max_depth": 4}
        model = xgb.train(settings, draw(rank, options.rows), options.rounds)
        error = float(model.eval(draw(size + rank, options.rows)).rpartition(":")[2])
        print(f"rank {rank} of {size}: model {hashlib.sha256(model.save_raw()).hexdigest()[:12]}")
        if rank == 0:
            model.save_model("model.json")
            xgb.collective.communicator_print(f"rank 0 is done: test error {error:.3f}, saved in model.json")


if __name__ == "__main__":
    main()
