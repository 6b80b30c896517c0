"""A result folder: writing its files whole or not at all, and reading them back."""
