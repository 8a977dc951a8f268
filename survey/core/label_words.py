"""The words for a label whose meaning is known."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


HEALTHY = _words(
    "healthy, ok, okay, good, fine, normal, well, sound, negative, uninfected, not infected, not diseased, not sick, "
    "health, no disease, no symptoms, sehat, sihat, sano, sana, saludable, sadio, sadia, saudável, sain, saine, gesund"
)
UNSURE = _words(
    "unsure, not sure, uncertain, unknown, unclear, doubtful, maybe, don't know, suspect, suspected, check, recheck, "
    "revisit, skip, skipped, not checked, not visited, not found, no access, n/a, na, #n/a, -, ?, ??, ???, ragu"
)
# These remove a plant from the map for good.
NOT_A_PLANT = _words("not a plant, not a palm, not a tree, not plant, not palm, not tree, weed, weeds, shadow")
# These only say that there is nothing to treat: the place may be planted again.
NO_PLANT = (*NOT_A_PLANT, *_words("no plant, no palm, no tree, missing, gap, felled, removed, stump"))
# The names in one group are one class.
DISEASES = [
    _words("infected, diseased, disease, sick, unhealthy, not healthy, symptomatic, positive, sakit, enfermo, doente"),
    _words("ganoderma, bsr, basal stem rot"),
    _words("hlb, huanglongbing, greening, citrus greening"),
    _words("canker, citrus canker"),
    _words("yellow rust, stripe rust"),
    _words("leaf rust, brown rust"),
    *((name,) for name in _words("rust, stem rust, mildew, powdery mildew, downy mildew, leaf spot, scab, mosaic")),
    *((name,) for name in _words("blight, early blight, late blight, fire blight, wilt, bud rot, root rot, esca")),
    *((name,) for name in _words("anthracnose, fusarium, verticillium, phytophthora, xylella, lethal yellowing")),
]
ANY_DISEASE = DISEASES[0]
DISEASE_NAMES = {name for group in DISEASES for name in group}
# These may mean healthy, and are offered as that in a refusal. Scouts visit suspects, so the commonest word may not.
MAYBE_HEALTHY = _words("control, none, no, false, 0, h, n")
