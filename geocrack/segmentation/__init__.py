"""From images, or from a mask made elsewhere, to a result folder, in one pass over tiles.

`from_images` (the command `segment`) and `from_mask` (`trace`) differ only in where a tile's
probability map comes from. Both take these steps:

1. `discover` finds the files, and `jobs` groups them. A job is the inputs of one result: a photo,
   or the rasters of one site. Several jobs make a batch.
2. `adjustment` chooses the size and exposure at which the network sees each raster, and `tiling`
   cuts the raster into tiles, leaving out what is empty.
3. `run` is the tile loop. It hands a `TileTask` for each tile to a pool of workers.
4. A worker (`tile_task`) reads the tile with a halo, segments it, and keeps only the fragments of
   centre lines, the surveyed surface (`coverage`), any `pattern_areas`, the imagery to store and
   perhaps the mask.
5. `merge` takes those in order. It joins fragments across tile borders, has finished cracks
   measured, joins cracks across rasters (`seams`), and writes the result with its
   summary (`describe`).

`estimate` (the command `info`) times the same loop on a few tiles.

Any change must keep these true, and tests/segmentation holds each:

- No crack depends on the tile size, the number of workers or their timing. Tiles are merged in
  the order in which they were listed, and nothing is pruned until its fragments are joined. Only
  a `first_look` may pass over slightly different scraps of verge with other tiles.
- Memory does not grow with the pixels. Few tiles are under way at once, and none keeps its pixels.
- A task may run on another machine, run twice, or be read back from the journal. So it pickles,
  it writes no file, and all that its result depends on is in its `key`.
- The output appears whole or not at all. In a batch, an unreadable input fails only its own job.
"""
