"""`python -m survey_cli`, which scheduled jobs use because it needs no PATH."""

from .main import start

start()
