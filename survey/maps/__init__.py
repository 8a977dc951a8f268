"""Everything written for people: rasters, vectors, QGIS projects and reports."""
