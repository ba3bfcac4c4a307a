"""Every ordinary image becomes upright RGB, wherever it is kept. A bad one is named."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cings import CingsError
from cings.data.images import ImageStore, LazyImage
from cings.models.repository import Repository
from tiny_vision import conversation

# Dark on the left and light on the right, so that any turn or flip shows.
UPRIGHT = Image.fromarray(np.tile(np.repeat(np.uint8([60, 255]), 32), (32, 1))).convert("RGB")


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    return saved(UPRIGHT.rotate(90, expand=True), "JPEG", exif=exif)


def see_through():
    pixels = np.array(UPRIGHT.convert("RGBA"))
    pixels[:, 32:] = 0
    return Image.fromarray(pixels)


ORDINARY = {
    "grey": saved(UPRIGHT.convert("L"), "JPEG"),
    "grey16": saved(Image.fromarray(np.array(UPRIGHT.convert("L"), np.uint16) * 257)),
    "cmyk": saved(UPRIGHT.convert("CMYK"), "JPEG"),
    "rgba": saved(see_through()),
    "grey_alpha": saved(see_through().convert("LA")),
    "palette": saved(see_through(), "GIF"),
    "rotated": sideways(),
    "webp": saved(UPRIGHT, "WEBP", lossless=True),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_image_becomes_upright_rgb(kind):
    Path("any.jpg").write_bytes(ORDINARY[kind])
    with Image.open("any.jpg") as image:
        images = [LazyImage.of("any.jpg"), LazyImage.of(image)]
    for image in images:
        image.verify()
        assert image.open().mode == "RGB"
        assert np.abs(np.array(image.open(), int) - np.array(UPRIGHT)).max() <= 3


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
BROKEN = {
    "cut.jpg": (saved(NOISE, "JPEG")[:-300], "cannot be read"),
    "cut.png": (saved(NOISE)[:-300], "cannot be read"),
    "empty.jpg": (b"", "is none of JPEG"),
    "page.jpg": (b"<html>404</html>", "is none of JPEG"),
    "thin.png": (saved(Image.new("L", (1, 101))), "is 1 by 101 pixels"),
}


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize("use", [LazyImage.verify, LazyImage.open])
def test_a_broken_image_is_named(name, use):
    content, cause = BROKEN[name]
    Path(name).write_bytes(content)
    with pytest.raises(CingsError, match=f"{name} {cause}"):
        use(LazyImage.of(name))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("named", "stored"),
    [
        ("GCC_train_000000001.jpg", "GCC_train_000000001.jpg"),
        ("00001/000010001.jpg", "images/00001/000010001.jpg"),
        ("00001\\000010001.jpg", "00001/000010001.jpg"),
        ("000000000123.jpg", "train2017/000000000123.jpg"),
        ("000000000123.jpg", "COCO_train2014_000000000123.jpg"),
        ("000000000123.jpg", "val2014/COCO_val2014_000000000123.jpg"),
        ("COCO_val2014_000000000123.jpg", "000000000123.jpg"),
        ("coco/train2017/000000000123.jpg", "train2017/000000000123.jpg"),
    ],
)
def test_an_image_is_found_under_either_spelling(zipped, named, stored):
    path = Path("images", stored)
    path.parent.mkdir(parents=True)
    path.write_bytes(b"this one")
    store = ImageStore(
        Path(shutil.make_archive("all", "zip", ".", "images") if zipped else "images")
    )
    assert store.image(named).read() == b"this one"
    with pytest.raises(CingsError, match="is not in"):
        store.locate(named.replace("1.jpg", "2.jpg").replace("3.jpg", "4.jpg"))


def test_a_damaged_zip_is_named():
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("a.png", b"content")
    whole = Path("all.zip").read_bytes()
    Path("flipped.zip").write_bytes(whole.replace(b"content", b"CONTENT"))
    Path("cut.zip").write_bytes(whole[:-30])
    with pytest.raises(CingsError, match=r"a\.png cannot be read from flipped\.zip"):
        ImageStore(Path("flipped.zip")).verify("a.png")
    with pytest.raises(CingsError, match=r"cut\.zip is not a zip, or its download was cut off"):
        ImageStore(Path("cut.zip"))


def rows_about(names):
    rows = [conversation(n, name, "<image>", "It.") for n, name in enumerate(names)]
    Path("rows.json").write_text(json.dumps(rows))
    return ("--data.path", "rows.json", "--data.images", ".")


def test_every_bad_image_is_reported_once_before_weights_load(stage_two, monkeypatch):
    monkeypatch.delattr(Repository, "load_weights")
    Path("good.png").write_bytes(saved(UPRIGHT))
    Path("cut.jpg").write_bytes(BROKEN["cut.jpg"][0])
    rows = rows_about(["good.png", "gone.png", "cut.jpg", "gone.png", "lost.png"])
    error = stage_two.fit("run", *rows, refused=True).err
    assert "3 of 4 images are missing or broken" in error
    for place in (
        "row 2: gone.png is not in",
        "row 3: cut.jpg cannot be",
        "row 5: lost.png is not",
    ):
        assert f"rows.json, {place}" in error
    assert "2 of 4" in stage_two.fit("run", *rows, "--data.verify_images=false", refused=True).err
    assert "3 of 4" in stage_two.test("run", *rows, refused=True).err
    assert not Path("run").exists()


def test_a_long_list_of_bad_images_goes_to_a_file(stage_two):
    error = stage_two.fit("run", *rows_about(f"{n}.png" for n in range(1100)), refused=True).err
    report = Path(error.rpartition("are listed in ")[2].partition(".\n")[0])
    assert len(report.read_text().splitlines()) == 1100


def test_a_zip_trains_like_its_folder(stage_two):
    archive = shutil.make_archive("images", "zip", stage_two.data.parent / "images")
    from_folder = stage_two.test("a", stage="validate").json
    assert stage_two.test("b", "--data.images", archive, stage="validate").json == from_folder


@pytest.mark.parametrize(
    ("white", "dtype"), [(4095, np.uint16), (65535, np.uint16), (1023, np.int32), (1, np.float32)]
)
def test_deep_grey_spans_black_to_white(white, dtype):
    Image.fromarray((np.array([[0, 0.5, 1]]) * white).astype(dtype)).save("deep.tiff")
    assert np.asarray(LazyImage.of("deep.tiff").open())[0, :, 0].tolist() == [0, 127, 255]
