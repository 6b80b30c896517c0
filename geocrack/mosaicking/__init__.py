"""From overlapping photos or a video to one orthomosaic of a nearly flat surface.

Two routes lead to a `scene.Scene`, which is views with poses and a lens over a surface:

- `from_photos` for a flight or a wall: `features`, `reconstruction` or `flat`, `placement`;
- `from_drive` for a vehicle or walker: `tracking`, `odometry`, `path`, with GPS from `tracks`.

One route leads on from there, in `run`: `visibility` finds what hides the surface in each view,
`layout` chooses one view for each cell, `seams` aligns neighbours, and `render` writes the file.
"""
