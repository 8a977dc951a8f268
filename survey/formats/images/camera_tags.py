"""What an image's tags say of the camera that took it."""

from contextlib import suppress

from survey.formats.images.image import Image


def camera_text(image: Image) -> str:
    """Its EXIF model, its description and its XMP, as one text to search."""
    texts = [image.fields.get(key, "") for key in ("exif_model", "description")]
    if image.format_name == "GeoTIFF":
        import tifffile

        # GDAL does not list these two. It has opened the file, so a fault here is in a tag that nothing else needs.
        with suppress(tifffile.TiffFileError), tifffile.TiffFile(image.path) as tiff:
            texts += [str(tiff.pages.first.tags.valueof(name, "")) for name in ("Model", "XMP")]
    return " ".join(texts)
