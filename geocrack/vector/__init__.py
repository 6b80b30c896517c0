"""The user's vector files and tables: areas of interest, overlays and typed rows."""
