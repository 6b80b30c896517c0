"""What changed between two surveys, or epochs, of one surface.

`comparison.compare_epochs` runs these steps. All but the first work on one of `tiles` at a time.

1. `similarity` or `tie_points` brings the old `epoch` roughly into the new one's frame.
2. `samples` cuts every crack into short, even pieces.
3. `registration` finds the `displacement` that remains, from the cracks themselves.
4. `matching` gives each sample a state, by whether the other epoch has a crack there.
5. `correlation` finds the unmatched stretches in the other epoch's imagery, and `verify` judges
   whether it shows them (`visibility`).
6. `misregistration` doubts the changes that a poor alignment could explain.
7. `widening` compares the widths of the matched stretches (`wall_width`).
8. `classify` turns the states into rows.

`stored_results` runs that on two results, and compares their `areas` by the `alignment` that it
gave. `summary` adds `totals`, `ratings` and `dates`, for `output`, `webmap` and `report` to write.

Geometry is in metres on the ground, but samples are in pixels of the coarser epoch, because errors
of tracing grow with the pixel. A point is the complex number x + iy. A constant that names no
source was chosen by trial on benchmarks/repeat_flights.py.
"""
