"""`auto`: the simplest recipe that validates as well as the best; on photos, the one that carries to a new site."""

from survey.models.recipes import RECIPE_MODULES, load_recipe
from survey.models.recipes.base import Candidate, Recipe
from survey.models.recipes.neighbours import differ_in_cover, with_cover
from survey.models.training_set import TrainingSet
from survey.models.validation.folds import CrossValidation

# Those that lose least under another camera, light or background come first.
_FOR_PHOTOS = ("embedding", "spots", "texture", "lda")
# Validation rewards reading one site's camera and light. So a later recipe must lead by this much Brier score, which
# is about what `texture` loses more than `spots` at a new site.
_PHOTO_MARGIN = 0.1
_FOR_THE_REST = tuple(name for name in RECIPE_MODULES if name not in ("neighbours", "spots"))


def choose(data: TrainingSet, validation: CrossValidation) -> Candidate:
    if data.are_photos:
        return _choose_for_photos(data, validation)
    # A patch of cells can fill a whole neighbourhood, and a plot's neighbours are other varieties or treatments.
    if data.has_standings and not data.has_areas:
        # The others read a crown as it is lit, and that does not carry to new ground or another day.
        return load_recipe("neighbours").choose(data, validation)
    finalists = []
    for recipe in data.memo("suitable recipes", lambda: _suitable(data, _FOR_THE_REST)):
        finalists.append(recipe.choose(data, validation))
        if data.effort.quick and validation.is_flawless(finalists[-1]):
            return validation.simplest(finalists)
    # The labels chose which neighbours are healthy, so with faint signs a comparison with those validates too well.
    if data.has_standings and (not data.are_plots or differ_in_cover(data, validation.samples)):
        finalists.append(with_cover(data))
    return validation.simplest(finalists)


def _choose_for_photos(data: TrainingSet, validation: CrossValidation) -> Candidate:
    finalists = []
    for recipe in data.memo("suitable recipes", lambda: _suitable(data, _FOR_PHOTOS)):
        finalists.append(recipe.choose(data, validation))
        if validation.is_flawless(finalists[-1], _PHOTO_MARGIN):
            break
    return validation.simplest(finalists, margin=_PHOTO_MARGIN)


def _suitable(data: TrainingSet, names: tuple[str, ...]) -> list[Recipe]:
    suitable = []
    for recipe in map(load_recipe, names):
        reason = recipe.why_unusable(data)
        if not reason or (data.effort.quick and not data.has_images):
            # A run may have left the pixels unread because it would not try the recipe anyway.
            reason = recipe.why_not_in_auto(data) or reason
        if reason:
            data.notes.advise(f"auto did not try {recipe.name}: {reason.rstrip('.')}.")
        else:
            suitable.append(recipe)
    return suitable
