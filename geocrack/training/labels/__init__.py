"""Reading labels: masks, GIS layers, labelme files and reviewed results."""
