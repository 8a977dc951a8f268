"""Flight folders in, plant and disease maps out. Each function does what the command of its name does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from survey.core.errors import InputError, SurveyError
from survey.core.version import __version__

if TYPE_CHECKING:
    from survey.models.model import Model
    from survey.pipeline.bands import bands
    from survey.pipeline.batch import batch
    from survey.pipeline.calibrate import calibrate
    from survey.pipeline.evaluate import evaluate
    from survey.pipeline.inspect import inspect
    from survey.pipeline.predict import predict
    from survey.pipeline.run import run
    from survey.pipeline.schedule import schedule
    from survey.pipeline.teach import teach
    from survey.pipeline.train import train
    from survey.pipeline.watch import watch

__all__ = [
    "InputError", "Model", "SurveyError", "__version__", "bands", "batch", "calibrate", "evaluate", "inspect",
    "predict", "run", "schedule", "teach", "train", "watch",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """Import on first use, so that `survey --help` loads no scientific library."""
    if name not in __all__:
        raise AttributeError(f"module 'survey' has no attribute {name!r}")
    return getattr(import_module("survey.models.model" if name == "Model" else f"survey.pipeline.{name}"), name)
