"""Python's counterpart of `fanfold_bench fanfold`: folded_mean.py WORKERS TASKS STEPS FIRST [RUN_DIR]"""

import sys
from pathlib import Path

from measure import timed
from programs import INCREMENT, MODULUS, MULTIPLIER

import fanfold as ff


def status_bytes(field: str) -> int:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(fields[field].split()[0])


def main() -> None:
    workers, tasks, steps, first = map(int, sys.argv[1:5])
    run_dir = sys.argv[5] if len(sys.argv) > 5 else None

    def advance(state: int) -> float:
        for _ in range(steps):
            state = (state * MULTIPLIER + INCREMENT) % MODULUS
        return (state >> 11) * 2.0**-53

    with ff.Pool(workers) as pool:
        pool.submit(advance, 0).result()
        idle = status_bytes("VmRSS")
        # Reseeding would only slow the runners, which makes the coordinator's work lighter.
        run, seconds = timed(
            lambda: pool.run(
                advance, range(first, first + tasks), fold=ff.Mean(), reseed=False, run_dir=run_dir
            )
        )
        print(run.value.count, float(run.value.mean), seconds, status_bytes("VmHWM") - idle)


if __name__ == "__main__":
    main()
