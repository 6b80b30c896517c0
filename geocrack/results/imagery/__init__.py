"""The pixels that a result keeps of its input, so that later commands do not need the input."""
