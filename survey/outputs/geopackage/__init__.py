"""survey.gpkg: every vector layer in the scene's CRS, indexed and styled."""
