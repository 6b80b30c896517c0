"""From input imagery or masks to a result folder, in one pass over tiles."""
