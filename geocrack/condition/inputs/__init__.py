"""What the user says about the asset: sample units, centre lines, axes and field checks."""
