"""The time that a biased walker takes to escape, at each point of a table, to one error target."""

import csv
from pathlib import Path

import fanfold as ff


def escape_time(point: dict[str, str]) -> int:
    width, rightward, rng = int(point["width"]), 0.5 + float(point["bias"]), ff.task().rng
    place = steps = 0
    while abs(place) < width:
        place += 1 if rng.random() < rightward else -1
        steps += 1
    return steps


with Path(__file__).with_name("points.csv").open(newline="") as file:
    points = list(csv.DictReader(file))

run = ff.run(
    escape_time,
    points,
    by=lambda point: point["point"],
    repeat=1_000_000,
    fold=ff.Mean(),
    until_stderr=2,
    seed=1,
    run_dir="run-python",
)

with open("sweep.csv", "w", newline="") as file:
    table = csv.writer(file)
    table.writerow([*points[0], "count", "mean", "stderr"])
    for point in points:
        value = run.value[point["point"]]
        table.writerow([*point.values(), value.count, value.mean, value.stderr])
print(f"{len(points)} points from {run.done} tasks: {run.stop_reason}")
