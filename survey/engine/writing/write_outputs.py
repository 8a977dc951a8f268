"""Writes the maps and reports of a run. The workers encode, and this machine joins and writes meanwhile."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from survey.engine.crops import TilePixels
from survey.engine.screen_colours import DISPLAY_GAMMA
from survey.engine.writing.index_raster import index_raster, usual_range
from survey.engine.writing.paint import score_raster, true_colour
from survey.engine.writing.pyramids import encode_rasters
from survey.engine.writing.review_pictures import review_pictures
from survey.engine.writing.vector_parts import encode_layers
from survey.features.indices import main_index
from survey.field.store import PICTURE_NAME
from survey.field.survey import Survey
from survey.outputs.full_resolution import FLIGHT_VIEW_NAME, FlightView, write_flight_view
from survey.outputs.publish import OutputFolder
from survey.outputs.qgis.rasters import Backdrops
from survey.outputs.reports.flight_report import write_report
from survey.outputs.review_page import write_review
from survey.outputs.write import write_layers, write_project_files, write_sheets


def write_outputs(pixels: TilePixels, survey: Survey, flight: Path, output: OutputFolder) -> None:
    runner, working, folder = pixels.runner, pixels.job.working, output.staging
    unit_parts, frond_parts = encode_layers(pixels, survey, output.drafts)
    map_layers = runner.start(partial(write_layers, survey, unit_parts, frond_parts, folder))
    with runner.stage("paint"):
        rasters = [true_colour(pixels), index_raster(working, survey.units.plant_size_m)]
        rasters += [score_raster(pixels, survey, score) for score in survey.scores]
        picture, *values = encode_rasters(rasters, runner, output.drafts)

    def with_picture() -> Backdrops:
        picture.write(folder)
        write_report(folder / "report.html", survey, folder / PICTURE_NAME, flight)
        view = FlightView(working.source, pixels.screen_colours.white, DISPLAY_GAMMA, working.step)
        has_view = write_flight_view(folder / FLIGHT_VIEW_NAME, view)
        return Backdrops(main_index(working.bands), usual_range(working, pixels.overview), has_view)

    backdrops = runner.start(with_picture)
    # The report keeps only one core busy, so this is when decoding the review's pictures costs least.
    review = runner.start(partial(write_review, survey, partial(review_pictures, pixels), flight, folder))
    tasks: list[Callable[[], None]] = [partial(raster.write, folder) for raster in values]
    tasks.append(partial(write_sheets, survey, folder))
    with runner.stage("write"):
        runner.here("write", tasks)
        review.result()
        write_project_files(survey, map_layers.result(), backdrops.result(), folder)
