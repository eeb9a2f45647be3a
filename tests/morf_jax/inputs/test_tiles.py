"""Large images as tiles: which are kept, that they are the file's own, and how slides are read."""

import struct
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from morf_jax.inputs.formats import slide
from ordinal_jax.errors import InputError

SIDE = 32


def tissue(height, width, *channels, seed=0):
    return np.random.default_rng(seed).integers(60, 170, (height, width, *channels), np.uint8)


@pytest.fixture
def cut(reader):
    """Reads images as a training run does."""

    def load(*images, **options):
        data = [str(one) if hasattr(one, "exists") else one for one in images]
        return reader.train(
            (data, np.arange(len(data)) % 2), "images", **{"tiles": SIDE, "classes": ("0", "1"), **options}
        )

    return load


def tiles_of(dataset, row=0):
    own = dataset.cases.members[row]
    places = [
        name.rpartition(" at ")[2].replace("x=", "").split(", y=") for name in dataset.cases.images.ids[own]
    ]
    return dict(zip(((int(y), int(x)) for x, y in places), dataset.cases.images.take(own), strict=True))


def rebuilt(dataset, shape):
    whole = np.zeros(shape, dataset.source.dtype)
    for (top, left), tile in tiles_of(dataset).items():
        whole[top : top + SIDE, left : left + SIDE] = tile
    return whole


def test_tiles_are_the_images_own_pixels_up_to_its_edges(cut):
    image = tissue(70, 97, 3)
    dataset = cut(image, tissue(20, 40, seed=1))
    assert dataset.source.shape == (SIDE, SIDE, 3) and dataset.cases.sizes.tolist() == [12, 2]
    assert np.array_equal(rebuilt(dataset, image.shape), image)
    narrow = tiles_of(dataset, 1)[0, 8]
    assert np.array_equal(narrow[:20, :, 2], tissue(20, 40, seed=1)[:, 8:]) and not narrow[20:].any()


@pytest.mark.parametrize(
    ("background", "speck", "dtype", "white"),
    [
        (243, 180, "uint8", 255),
        (4, 60, "uint8", 255),
        (40, 900, "uint16", 4095),
        (4000, 3000, "uint16", 4095),
    ],
)
def test_background_goes_and_a_speck_or_flat_tissue_stays(cut, background, speck, dtype, white):
    image = np.random.default_rng(0).normal(background, white / 100, (128, 160)).clip(0, white).astype(dtype)
    image[32:64, 32:64], image[101:104, 157:160] = 0.6 * white, speck
    assert set(tiles_of(cut(image))) == {(32, 32), (96, 128)}


def test_an_empty_image_keeps_one_tile_and_gets_a_warning(reader, cut):
    new = reader.new(
        [np.full((100, 100), 250, np.uint8), tissue(64, 64)], cut(tissue(64, 64)), dataset="images"
    )
    assert new.cases.sizes.tolist() == [1, 4] and new.remarks.tolist() == [
        "it seems to be all background",
        "",
    ]


def test_the_tiles_of_several_images_make_one_case_and_know_their_place(reader, tmp_path):
    for number, width in enumerate((64, 128, 32)):
        Image.fromarray(tissue(32, width, seed=number)).save(tmp_path / f"{number}.png")
    paths = [str(tmp_path / f"{number}.png") for number in range(3)]
    manifest = pd.DataFrame({"path": paths, "label": [0, 1, 0], "biopsy": list("aba")})
    dataset = reader.train(manifest, "images", tiles=SIDE, case=("biopsy",), image_size=(16,))
    cases = dataset.cases
    assert cases.sizes.tolist() == [3, 4] and cases.images.take(cases.members[1]).shape == (4, 16, 16, 1)
    last = cases.members[1][-1]
    assert cases.tiling.whole[last] == 1 and cases.tiling.boxes[last].tolist() == [288, 144, 384, 240]
    (tmp_path / "2.png").write_bytes(b"no picture")
    assert reader.new(manifest, dataset, dataset="images").unreadable.tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "channels", "options"),
    [
        ("a.tif", (3,), {"tile": (48, 80), "compression": "zlib"}),
        ("a.tiff", (), {"tile": (16, 16), "bigtiff": True, "byteorder": ">", "compression": "lzw"}),
        ("a.svs", (3,), {"tile": (48, 48), "compression": "jpeg", "description": "Aperio Image Library"}),
        ("a.tif", (3,), {"rowsperstrip": 7}),
    ],
)
def test_a_pyramid_gives_what_tifffile_reads_whole(cut, tmp_path, name, channels, options):
    image = tissue(200, 264, *channels)
    image[:, 96:192] = 240
    with tifffile.TiffWriter(
        tmp_path / name, **{key: options.pop(key) for key in ("bigtiff", "byteorder") if key in options}
    ) as file:
        file.write(image, metadata=None, **options)
        if name.endswith("svs"):  # a thumbnail comes second
            file.write(image[::8, ::8], metadata=None, description=options["description"])
        for step in (2, 4):
            file.write(image[::step, ::step], metadata=None, subfiletype=int(name != "a.svs"), **options)
    assert len(slide.open_slide(tmp_path / name)) == 3
    dataset, expected = cut(tmp_path / name), np.atleast_3d(tifffile.imread(tmp_path / name, key=0))
    found = rebuilt(dataset, expected.shape)
    assert np.array_equal(found[:, :96], expected[:, :96]) and np.array_equal(
        found[:, 192:], expected[:, 192:]
    )
    assert not found[:, 128:160].any()


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "miniswhite"},
        {"extratags": [(274, "H", 1, 6)]},
        {"dtype": "uint16"},
        {"dtype": "float32"},
    ],
)
def test_a_tiled_file_means_what_a_plain_one_does(cut, tmp_path, options):
    image = tissue(64, 96).astype(options.pop("dtype", "uint8"))
    tifffile.imwrite(tmp_path / "tiled.tif", image, tile=(48, 48), **options)
    tifffile.imwrite(tmp_path / "plain.tif", image, **options)
    tiled, plain = (tiles_of(cut(tmp_path / name)) for name in ("tiled.tif", "plain.tif"))
    assert len(tiled) == 6 and all(np.array_equal(tiled[place], plain[place]) for place in plain)


def write_sparse(path, side, tile=512):
    """Tissue in the first tile and the last but one, and no other tile in the file."""
    count = (side // tile) ** 2
    tiles = (tissue(tile, tile) if number in (0, count - 2) else None for number in range(count))
    tifffile.imwrite(path, tiles, shape=(side, side), dtype="uint8", tile=(tile, tile))
    return path


def test_a_slide_beyond_the_limit_for_images_is_never_in_memory(reader, cut, tmp_path):
    path = write_sparse(tmp_path / "slide.tif", 10240)
    tracemalloc.start()
    found = tiles_of(cut(path, tiles=512))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(found) == [(0, 0), (9728, 9216)] and np.array_equal(
        found[9728, 9216][..., 0], tissue(512, 512)
    )
    assert peak < 10240**2 / 2
    with pytest.raises(InputError, match="`tiles`"), pytest.warns(Image.DecompressionBombWarning):
        cut(path, tiles=None)


def test_bombs_and_damaged_slides_are_refused_from_their_headers(cut, tmp_path, monkeypatch):
    monkeypatch.setattr(slide, "_segment", lambda *_: pytest.fail("A tile was decoded."))

    def changed(**tags):
        path = write_sparse(tmp_path / "odd.tif", 1024)
        content = bytearray(path.read_bytes())
        with tifffile.TiffFile(path) as file:
            for name, value in tags.items():
                struct.pack_into("<I", content, file.pages[0].tags[name].valueoffset, value)
        path.write_bytes(content)
        return path

    for tags, message in (
        ({"ImageWidth": 2**20, "ImageLength": 2**20}, "pixels, and the limit is"),
        ({"ImageWidth": 2**17, "ImageLength": 2**17}, "would unpack to over 500 times its size"),
        (
            {"ImageWidth": 2**14, "ImageLength": 2**14, "TileWidth": 2**14, "TileLength": 2**14},
            "too large to decode",
        ),
        ({"ImageWidth": 2**14, "ImageLength": 2**14}, "is cut short"),
    ):
        with pytest.raises(InputError, match=message):
            cut(changed(**tags))
    with pytest.raises(InputError, match="tiles, and the limit is 1,048,576"):
        cut(write_sparse(tmp_path / "fine.tif", 10240), tiles=8)
    path = write_sparse(tmp_path / "short.tif", 1024)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="is cut short"):
        cut(path)
