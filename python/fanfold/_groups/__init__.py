"""Groups, boards, counters and tallies."""
