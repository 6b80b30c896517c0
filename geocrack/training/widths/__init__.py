"""Fits the regression that measures widths: simulated cracks, then calibration against a gauge."""
