#!/usr/bin/awk -f
# Usage: walk.awk WIDTH BIAS SEED
# Prints how many steps a biased walker takes to get WIDTH away from its start, averaged over 10 walks.
BEGIN {
  width = ARGV[1] + 0
  rightward = 0.5 + ARGV[2]
  srand(ARGV[3] + 0)
  for (walk = 0; walk < 10; walk++)
    for (place = 0; place > -width && place < width; steps++)
      place += rand() < rightward ? 1 : -1
  print steps / 10
}
