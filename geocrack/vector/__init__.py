"""The user's vector files and tables: areas of interest, centre lines, units and CSV files."""
