"""Far more real runners than cores."""

import fcntl

from cli_support import DEADLINE, lines_of, output_of, started, wait_until

RUNNERS = 256
MEAN = ["--count", "600", "--seed", "1", "--fold", "mean"]
SAMPLE = "echo {seed}e-$(({} % 12))"


def test_256_runners_give_the_bits_of_one():
    gated = f"echo $PPID >>runners; flock --shared gate {SAMPLE}"
    with open("gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        with started(f"-j{RUNNERS}", *MEAN, gated) as process:
            wait_until(lambda: len(set(lines_of("runners"))) == RUNNERS)
            fcntl.flock(gate, fcntl.LOCK_UN)
            output, errors = process.communicate(timeout=DEADLINE)
    assert process.returncode == 0, errors
    assert output.decode() == output_of("-j1", *MEAN, SAMPLE)
