"""The files of a survey: the report, the GeoPackage and the spreadsheet."""
