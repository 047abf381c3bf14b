"""Real clients of dmlc-submit, as their users would run them."""

import sys
from pathlib import Path

import pytest
from cli_support import fanfold, run
from mpi_support import private_network

CHECKOUT = Path(__file__).resolve().parents[2]
MXNET = CHECKOUT / ".cache/mxnet"

# As written for the original dmlc-submit, and XGBoost 1.7.
CLASSIC_TRAINING = """
import hashlib
import numpy as np, xgboost as xgb

assert xgb.__version__.startswith("1.7")
xgb.collective.init()
rank, size = xgb.collective.get_rank(), xgb.collective.get_world_size()
features = np.random.default_rng(rank).normal(size=(500, 4))
model = xgb.train({"max_depth": 3}, xgb.DMatrix(features, features[:, 0] + rank), 3)
# Large enough to go round the ring.
assert (xgb.collective.allreduce(np.ones(50_000), xgb.collective.Op.SUM) == size).all()
xgb.collective.communicator_print(f"rank {rank} is done\\n")
print(f"rank {rank} of {size}: model {hashlib.sha256(model.save_raw()).hexdigest()[:12]}")
xgb.collective.finalize()
"""

PS_LITE_SUM = """
import mxnet as mx

store = mx.kv.create("dist_sync")
total = mx.nd.zeros(5)
store.init(0, total)
store.push(0, mx.nd.ones(5) * 10 ** store.rank)
store.pull(0, out=total)
print(f"rank {store.rank} of {store.num_workers}: {total.asnumpy().sum() / 5:.0f}")
"""


def xgboost_command(version):
    if version == "current":
        return [sys.executable, "-B", str(CHECKOUT / "examples/xgboost/train.py"), "--rounds=3"]
    if not Path("/usr/lib/python3/dist-packages/xgboost").exists():
        pytest.skip("Debian's python3-xgboost is not installed, and only root can install it")
    return ["/usr/bin/python3", "-c", CLASSIC_TRAINING]


def ps_lite_command():
    if not MXNET.exists():
        pytest.skip("MXNet 1.9 is not to be had for this machine")
    return ["env", f"PYTHONPATH={MXNET}", sys.executable, "-Sc", PS_LITE_SUM]


def own_lines(done):
    """Without XGBoost's log, whose lines start with the time."""
    assert done.returncode == 0, done.stderr
    return sorted(line for line in done.stdout.splitlines() if not line.startswith("["))


def assert_all_have_one_model(done, size):
    places, models = zip(*(line.split(": model ") for line in own_lines(done)), strict=True)
    assert sorted(places) == sorted(f"rank {rank} of {size}" for rank in range(size))
    assert len(set(models)) == 1


def submit(*arguments, **options):
    """In a network of its own where possible, since XGBoost's workers listen on every interface."""
    if not private_network():
        return fanfold("dmlc-submit", *arguments, **options)
    return run([*private_network(), "fanfold", "dmlc-submit", *arguments], **options)


def submit_locally(workers, *arguments, **options):
    return submit("--cluster", "local", "--num-workers", str(workers), *arguments, **options)
