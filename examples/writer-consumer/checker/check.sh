#!/bin/sh
# Prints each sentence of the source that has a number which the note lacks.
tr '.' '\n' < source.txt | while read -r sentence; do
  for number in $(echo "$sentence" | grep -oE '[0-9:]+'); do
    grep -qF "$number" NOTE.md || echo "$sentence."
  done
done | grep . || echo "Nothing."
