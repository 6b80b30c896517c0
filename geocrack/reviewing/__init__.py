"""Checking and correcting a result in the browser."""
