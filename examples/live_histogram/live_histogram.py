"""Workers add events to a histogram at their own pace, while rank 0 shows and saves the running total."""

import argparse
import contextlib
import sys
import threading
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

import fanfold as ff


def events_of(rank: int, options: argparse.Namespace) -> Iterator[float]:
    if options.feed is None:
        for index in range(options.events * (rank - 1)):
            time.sleep(options.delay)
            yield index % options.bins
        return
    path = options.feed.replace("{rank}", str(rank))
    with open(path) as feed:
        for number, line in enumerate(feed, start=1):
            try:
                yield float(line)
            except ValueError:
                sys.exit(f"{path}, line {number}: an event must be a number, not {line.strip()!r}")


@contextlib.contextmanager
def admitting_newcomers(group: ff.Group, options: argparse.Namespace) -> Iterator[None]:
    """Regrouping takes every member, so each does it in a thread, where it holds up no event."""
    done = threading.Event()

    def admit() -> None:
        while options.admit and not done.wait(options.interval):
            group.regroup()

    thread = threading.Thread(target=admit)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def work(group: ff.Group, tally: ff.Tally, options: argparse.Namespace) -> None:
    events = events_of(group.rank, options)
    with admitting_newcomers(group, options), contextlib.closing(tally):
        for event in events:
            tally.add(event)


def snapshots(
    group: ff.Group, tally: ff.Tally, options: argparse.Namespace
) -> Generator[ff.Snapshot, None, None]:
    with admitting_newcomers(group, options):
        yield from tally.watch(options.interval)
    yield from tally.watch(options.interval)  # a newcomer may have come in at the last moment


def save(counts: npt.NDArray[np.int64], path: Path) -> None:
    """Replace the file whole, so that a reader never finds a part of it."""
    draft = path.with_name(path.name + ".part")
    with draft.open("wb") as file:
        np.save(file, counts)
    draft.replace(path)


def view(group: ff.Group, tally: ff.Tally, options: argparse.Namespace) -> None:
    names = {member: f"rank {member.rank}" for member in group.members}  # regrouping changes the ranks
    shown = None
    with contextlib.closing(snapshots(group, tally, options)) as watch:
        for snapshot in watch:
            counts = snapshot.value.counts if snapshot.adds else np.zeros(options.bins, np.int64)
            line = f"{' '.join(map(str, counts))} | {snapshot.adds} events, {len(snapshot.active)} active"
            line += "".join(f", lost {names.get(member, 'a newcomer')}" for member in snapshot.lost)
            if line != shown:
                save(counts, options.output)
                print(shown := line, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bins", type=int, default=5, help="of width 1, from 0")
    parser.add_argument("--events", type=int, default=3, help="rank r draws r - 1 times this many")
    parser.add_argument("--delay", type=float, default=0, help="seconds before each drawn event")
    parser.add_argument("--feed", metavar="FILE", help="read events from here; {rank} is the worker's")
    parser.add_argument("--interval", type=float, default=0.2, help="seconds between updates")
    parser.add_argument("--admit", action="store_true", help="let more workers join")
    parser.add_argument("--output", type=Path, default=Path("histogram.npy"))
    options = parser.parse_args()
    for name, least in (("bins", 1), ("events", 0), ("delay", 0), ("interval", 0)):
        if not getattr(options, name) >= least:
            parser.error(f"--{name} must be at least {least}, not {getattr(options, name)}")
    if not options.output.parent.is_dir():
        parser.error(f"--output: there is no folder {options.output.parent}")
    return options


def main() -> None:
    options = parse_options()
    with ff.join() as group:
        tally = group.tally("events", ff.Histogram(options.bins, 0, options.bins))
        (view if group.rank == 0 else work)(group, tally, options)


if __name__ == "__main__":
    main()
