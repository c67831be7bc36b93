#!/bin/sh
# Gradient descent with momentum down a narrow valley. It prints its loss after each of 40 steps.
# Usage: sh descent.sh RATE MOMENTUM
LC_ALL=C awk -v rate="$1" -v momentum="$2" 'BEGIN {
  x = y = 1
  for (step = 1; step <= 40; step++) {
    dx = momentum * dx - rate * x
    dy = momentum * dy - rate * 30 * y
    x += dx
    y += dy
    printf "step %d loss=%g\n", step, (x * x + 30 * y * y) / 2
  }
}'
