"""The parts behind `Pool` as a `concurrent.futures.Executor`."""
