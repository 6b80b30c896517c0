"""The pixels that a result keeps of its input."""
