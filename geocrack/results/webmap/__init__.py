"""The offline web pages: the crack map and the index of a batch."""
