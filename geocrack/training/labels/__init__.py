"""Reading a user's labels: masks, GIS layers, labelme files and reviewed results.

`discover` sorts out what was given, and returns each image with its labels as a `LabelledImage`.
Sizes and shares in this package were chosen by judgement.
"""
