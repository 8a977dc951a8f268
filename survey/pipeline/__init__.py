"""The jobs behind the commands. The only layer that knows tiles and Dask."""
