"""decode_image, resize_image and normalize_image against Pillow."""

import io
import json
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import plans
from harness import RpcError, Server, sluice
from pictures import chunk, framed, normalized, picture, png, saved, upright

FRAMINGS = [
    {"resize": 32, "crop": 27, "filter": "bicubic"},
    {"resize": 30, "crop": [19, 27], "crop_rounding": "even", "filter": "lanczos"},
    {"resize": [21, 34]},
    {"resize": [150, 3], "filter": "bicubic"},
    {"resize": 9, "crop": [14, 12]},
    {"crop": [40, 31], "crop_rounding": "even"},
]
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
FILES = {"file": {"dtype": "bytes", "shape": ["rows"]}}
FRAMES = {"frame": {"dtype": "uint8", "shape": ["rows", "height", "width", 3]}}
PHOTO = picture(45, 37)


def config(path, inputs, op, *settings):
    """A node and an output for each of the settings: y0, y1, ..."""
    (source,) = inputs
    nodes = {f"y{i}": {"op": op, "input": source, **each} for i, each in enumerate(settings)}
    path.write_text(
        json.dumps({"inputs": inputs, "nodes": nodes, "outputs": {y: y for y in nodes}})
    )
    return path


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    normalizing = [
        {},
        {"mean": MEAN, "std": STD},
        {"scale": 1, "mean": [1, 2, 3], "channels": "bgr", "layout": "nhwc"},
        {"std": 0.5, "channels": "grey"},
    ]
    pipelines = {
        "plain": (FILES, "decode_image", {}),
        "options": (FILES, "decode_image", {"exif": False, "background": [255, 128, 0]}),
        "framed": (FILES, "decode_image", *FRAMINGS),
        "limited": (FILES, "decode_image", {"max_pixels": 45 * 37}),
        "frames": (FRAMES, "resize_image", *FRAMINGS, {"resize": 11}, {}),
        "normal": (FRAMES, "normalize_image", *normalizing),
    }
    targets = [config(folder / f"{name}.yaml", *parts) for name, parts in pipelines.items()]
    with Server(*targets, "--memory", "128MiB", "--cores", 0) as server:
        yield server.connect()


def decoded(client, file, pipeline="plain"):
    return client.infer({"file": [file]}, pipeline)["y0"][0]


def unfiltered(samples):
    return b"".join(b"\0" + row.tobytes() for row in samples if row.size)


def with_alpha(image):
    image = image.convert("RGBA")
    image.putalpha(picture(*image.size, seed=1).convert("L"))
    return image


def kinds_of_file():
    rgb = np.asarray(PHOTO)
    deep = (rgb.astype(np.uint16) * 256 + rgb[::-1]).astype(">u2")
    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    passes = [rgb[y::dy, x::dx] for y, dy, x, dx in [*adam7, (1, 2, 0, 1)]]
    jpeg, inks = saved(PHOTO), Image.merge("CMYK", with_alpha(PHOTO).split())
    scan = jpeg.index(b"\xff\xda")
    return {
        **{f"subsampling {s}": saved(PHOTO, subsampling=s) for s in range(3)},
        "progressive": saved(PHOTO, progressive=True),
        "restarts": saved(PHOTO, restart_marker_blocks=2),
        "grey JPEG": saved(PHOTO.convert("L")),
        "CMYK": saved(inks),
        "two pictures": saved(PHOTO, "MPO", save_all=True, append_images=[picture(9, 9)]),
        "a thumbnail's end": saved(PHOTO, comment=saved(picture(8, 8))),
        "trailing bytes": jpeg + b"\0\xff\xd8 a video follows",
        "stray bytes": jpeg[:scan] + b"\0\0\0" + jpeg[scan:],
        **{mode: saved(PHOTO.convert(mode), "PNG") for mode in ("RGB", "L", "1", "P")},
        "4-bit palette": saved(PHOTO.quantize(16), "PNG", bits=4),
        "RGBA": saved(with_alpha(PHOTO), "PNG"),
        "LA": saved(with_alpha(PHOTO).convert("LA"), "PNG"),
        "16 bits": png(45, 37, 16, 2, unfiltered(deep)),
        "interlaced": png(45, 37, 8, 2, b"".join(map(unfiltered, passes)), interlaced=True),
        "many texts": png(45, 37, 8, 2, unfiltered(rgb), before=chunk(b"tEXt", b"a\0b") * 3000),
        "animated": saved(PHOTO, "PNG", save_all=True, append_images=[picture(45, 37, 2)]),
    }


def test_every_kind_of_file_gives_pillows_pixels(client):
    for kind, file in kinds_of_file().items():
        assert_array_equal(decoded(client, file), np.asarray(upright(file)), kind, strict=True)


def test_sixteen_bits_of_grey_are_scaled_where_pillow_clips_them(client):
    grey = np.arange(0, 65536, 64).astype(">u2").reshape(32, 32)
    assert_array_equal(decoded(client, png(32, 32, 16, 0, unfiltered(grey)))[..., 1], grey >> 8)


def test_a_background_shows_through(client):
    keyed = saved(PHOTO, "PNG", transparency=PHOTO.getpixel((3, 3)))
    palette = saved(PHOTO.quantize(8), "PNG", transparency=bytes(range(0, 240, 30)))
    for file in saved(with_alpha(PHOTO), "PNG"), keyed, palette, saved(PHOTO):
        image, want = Image.open(io.BytesIO(file)), Image.new("RGB", PHOTO.size, (255, 128, 0))
        want.paste(image.convert("RGBA"), mask=image.convert("RGBA"))
        assert_array_equal(decoded(client, file, "options"), np.asarray(want))


def test_orientations(client):
    def exif(order, kind, value):
        entry = struct.pack(f"{order}HIHHHI{kind}", 42, 8, 1, 0x112, 3 + (kind == "I"), 1, value)
        return (b"II" if order == "<" else b"MM") + entry + bytes(6)

    rows = unfiltered(np.asarray(PHOTO))
    files = [saved(PHOTO, kind, turn) for kind in ("JPEG", "PNG") for turn in range(10)]
    files += [saved(PHOTO, exif=b"Exif\0\0" + exif(o, k, 6)) for o in "<>" for k in "HI"]
    files.append(png(45, 37, 8, 2, rows, after=chunk(b"eXIf", exif("<", "H", 8))))
    for file in files:
        assert_array_equal(decoded(client, file), np.asarray(upright(file)), strict=True)
        assert_array_equal(decoded(client, file, "options"), Image.open(io.BytesIO(file)))
    for broken in exif("<", "H", 6)[:15], b"II*\0\xff\xff\xff\xff", b"MM", b"":
        file = png(45, 37, 8, 2, rows, before=chunk(b"eXIf", broken))
        assert_array_equal(decoded(client, file), PHOTO)


def test_pictures_of_many_sizes_share_a_request(client):
    random = np.random.default_rng(0)
    sizes = [(1, 1), (1, 60), (90, 2), (32, 32), (34, 21), (700, 413)]
    sizes += random.integers(2, 130, (42, 2)).tolist()
    files = [
        saved(picture(*size), "PNG" if i % 3 else "JPEG", i % 8 + 1) for i, size in enumerate(sizes)
    ]
    got = client.infer({"file": files}, "framed")
    for i, framing in enumerate(FRAMINGS):
        want = np.stack([framed(upright(file), **framing) for file in files])
        assert_array_equal(got[f"y{i}"], want, str(framing), strict=True)


def test_only_pictures_of_one_size_are_batched(client, tmp_path):
    for settings, tied_by in ({"crop": 8}, None), ({"resize": 8}, "y0"):
        report = plans.explain(config(tmp_path / "a.yaml", FILES, "decode_image", settings))
        assert report["stages"][0]["batch"]["tied_by"] == tied_by
    files = [saved(PHOTO), saved(picture(9, 8))]
    with pytest.raises(RpcError, match="45 x 37 pixels and another to 9 x 8; send them apart"):
        client.infer({"file": files}, "plain")
    assert client.infer({"file": files[:1] * 2}, "plain")["y0"].shape == (2, 37, 45, 3)
    assert client.infer({"file": []}, "framed")["y0"].shape == (0, 27, 27, 3)


def test_frames_are_resized(client):
    for size in (1, 1), (2, 1), (64, 48), (23, 71):
        images = [picture(*size, seed) for seed in range(7)]
        got = client.infer({"frame": np.stack(images)}, "frames")
        for i, framing in enumerate([*FRAMINGS, {"resize": 11}, {}]):
            want = np.stack([framed(image, **framing) for image in images])
            assert_array_equal(got[f"y{i}"], want, str(framing), strict=True)
    with pytest.raises(RpcError, match="a side may have 1 to 65500 pixels"):
        client.infer({"frame": np.zeros((1, 0, 4, 3), np.uint8)}, "frames")


def test_normalizing(client):
    images = [picture(13, 7, seed) for seed in range(3)]
    frames = np.stack(images)
    got = client.infer({"frame": frames}, "normal")
    grey = np.stack([image.convert("L") for image in images])
    wanted = [
        frames.transpose(0, 3, 1, 2) / 255,
        np.stack([normalized(frame, MEAN, STD) for frame in frames]),
        frames[..., ::-1] - np.array([1, 2, 3]),
        grey[:, None] / 255 / 0.5,
    ]
    for i, want in enumerate(wanted):
        assert_allclose(got[f"y{i}"], want.astype(np.float32), atol=1e-6, strict=True)


def with_frame_header(jpeg, at, data):
    start = jpeg.index(b"\xff\xc2" if b"\xff\xc2" in jpeg else b"\xff\xc0") + at
    return jpeg[:start] + data + jpeg[start + len(data) :]


def bad_files():
    jpeg, whole, scans = saved(PHOTO), saved(PHOTO, "PNG"), saved(PHOTO, progressive=True)
    last_scan = scans[scans.rindex(b"\xff\xda") : -2]
    return [
        *[(saved(PHOTO, kind), f"is a {kind} ") for kind in ("GIF", "BMP", "TIFF", "PDF")],
        (saved(PHOTO, "WEBP"), "is a WebP picture; expected the bytes of a JPEG or PNG file"),
        (b"\0\0\0\x18ftypheic\0\0\0\0", "is a HEIC picture"),
        (b"\0\0\0\x1cftypavif\0\0\0\0", "is an AVIF picture"),
        (b"/9j/4AAQSkZJRg", "as base64 text"),
        (b"", "is empty"),
        (b"cat.jpg", "no known picture format"),
        *[(jpeg[:size], f"JPEG file is cut short, after {size} bytes") for size in (3, 99, 900)],
        *[(whole[:size], "PNG file is cut short") for size in (8, 40, -1)],
        (jpeg[:900] + jpeg[-2:], "JPEG file is damaged: .*premature end"),
        (b"\xff\xd8\xff\xd9", "JPEG file is damaged: it has no pixels"),
        (with_frame_header(jpeg, 4, b"\x0c"), "has 12 bits per sample"),
        (with_frame_header(jpeg, 1, b"\xc3"), "is lossless"),
        (with_frame_header(jpeg, 5, b"\0\0"), "states no size"),
        (scans[:-2] + last_scan * 100 + scans[-2:], "too_large: .*more than 100 scans"),
        (whole[:99] + b"?" + whole[100:], "PNG file is damaged"),
        (png(45, 37, 8, 2, bytes(50)), "PNG file is damaged"),
        (png(9000, 9000, 8, 2, b""), "too_large: .*9000 x 9000 pixels, and max_pixels is 67108864"),
        (png(2**32 - 1, 2**32 - 1, 8, 2, b""), "too_large: .*a side may have 65500"),
        # Each is within max_pixels. The pixels of the second would fit, but not its coefficients.
        (png(8000, 8000, 8, 2, b""), "too_large: .*working memory"),
        (
            with_frame_header(scans, 5, struct.pack(">HH", 3000, 3000)),
            "too_large: .*working memory",
        ),
    ]


def test_a_bad_file_fails_only_its_own_request(client):
    good = saved(PHOTO)
    sent = {}
    for file, message in bad_files():
        sent[client.send_infer({"file": [good]}, "framed")] = None
        sent[client.send_infer({"file": [good, file]}, "framed")] = message
    for reply in [client.receive() for _ in sent]:
        if sent[reply.id] is None:
            assert_array_equal(reply.arrays()["y0"][0], framed(upright(good), **FRAMINGS[0]))
            continue
        with pytest.raises(RpcError, match=sent[reply.id]):
            reply.value()


def test_the_limit_on_pixels_is_exact(client):
    assert decoded(client, saved(PHOTO), "limited").shape == (37, 45, 3)
    with pytest.raises(RpcError, match="46 x 37 pixels, and max_pixels is 1665"):
        decoded(client, saved(picture(46, 37)), "limited")


def test_mangled_files_get_an_answer_or_an_error(client):
    random = np.random.default_rng(1)
    codes = set()
    for file in [*kinds_of_file().values(), saved(PHOTO, "JPEG", 6), saved(PHOTO, "PNG", 6)] * 12:
        mangled = np.frombuffer(file, np.uint8).copy()
        places = random.integers(0, min(len(file), random.choice([60, 200, 700, 9999])), 2)
        mangled[places] = random.choice([0, 1, 255, random.integers(256)], 2)
        client.send_infer({"file": [mangled.tobytes()]}, "limited")
        codes.add((client.receive().error or {}).get("code"))
    assert codes == {None, "invalid_input", "too_large"}


IMAGENET = {"image_mean": MEAN, "image_std": STD}
TIMM = {"input_size": [3, 24, 24], "crop_pct": 0.89, "mean": MEAN, "std": STD}
PREPROCESSORS = [
    ({"size": 24, **IMAGENET}, {"resize": [24, 24]}),
    (
        {
            "feature_extractor_type": "ConvNextFeatureExtractor",
            "size": 24,
            "resample": 3,
            **IMAGENET,
        },
        {"resize": 27, "crop": 24, "filter": "bicubic"},
    ),
    (
        {
            "image_processor_type": "ConvNextImageProcessor",
            "size": {"shortest_edge": 384},
            **IMAGENET,
        },
        {"resize": [384, 384]},
    ),
    (
        {"image_processor_type": "CLIPImageProcessor", "size": 30, "crop_size": 20, **IMAGENET},
        {"resize": 30, "crop": 20},
    ),
    (
        {"size": {"height": 9, "width": 14}, "do_center_crop": False, "crop_size": 5, **IMAGENET},
        {"resize": [9, 14]},
    ),
    (
        {"pretrained_cfg": TIMM},
        {"resize": 26, "crop": 24, "filter": "bicubic", "crop_rounding": "even"},
    ),
    (
        {"pretrained_cfg": {**TIMM, "crop_mode": "squash", "interpolation": "bilinear"}},
        {"resize": [26, 26], "crop": 24},
    ),
]


def test_steps_come_from_a_preprocessor_file_unless_they_are_given(tmp_path):
    cases = [(file, {}, framing) for file, framing in PREPROCESSORS]
    cases.append((PREPROCESSORS[1][0], {"resize": [30, 25]}, {**cases[1][2], "resize": [30, 25]}))
    nodes = {}
    for i, (file, given, _) in enumerate(cases):
        (tmp_path / f"{i}.json").write_text(json.dumps(file))
        steps = {"preprocessor": f"{i}.json"}
        nodes[f"x{i}"] = {"op": "decode_image", "input": "file", **steps, **given}
        nodes[f"y{i}"] = {"op": "normalize_image", "input": f"x{i}", **steps}
    outputs = {name: name for name in nodes if name[0] == "y"}
    (tmp_path / "a.yaml").write_text(
        json.dumps({"inputs": FILES, "nodes": nodes, "outputs": outputs})
    )
    with Server(tmp_path / "a.yaml") as server:
        got = server.connect().infer({"file": [saved(PHOTO, "PNG")]})
    for i, (_, _, framing) in enumerate(cases):
        want = normalized(framed(PHOTO, **framing), MEAN, STD)
        assert_allclose(got[f"y{i}"][0], want, atol=1e-6, strict=True)


def test_wrong_settings_are_named(tmp_path):
    files = {
        "the processor 'LevitImageProcessor' is not": {
            "image_processor_type": "LevitImageProcessor"
        },
        "'resample' must be 1": {"size": 8, "resample": 0},
        "'size' must be a number of pixels": {"size": -3},
        "'longest_edge' is not implemented": {"size": {"shortest_edge": 8, "longest_edge": 9}},
        "'image_std' must be one or three": {"size": 8, "image_mean": 0, "image_std": [1, 1]},
        "'crop_mode' must be": {"pretrained_cfg": {**TIMM, "crop_mode": "border"}},
        "'crop_pct' must be": {"pretrained_cfg": {**TIMM, "crop_pct": 0}},
    }
    decoding = {
        "'resize' must be one or two numbers": {"resize": [1, 2, 3]},
        "'crop' must be one or two numbers from 1 to 65500": {"crop": 0},
        "'background' must be": {"background": [0, 0, 256]},
        "'max_pixels' must be": {"max_pixels": 0},
        "missing.json": {"preprocessor": "missing.json"},
    }
    for i, (message, file) in enumerate(files.items()):
        (tmp_path / f"{i}.json").write_text(json.dumps(file))
        decoding[f"{i}.json: {message}"] = {"preprocessor": f"{i}.json"}
    normalizing = {
        "'std' must not be 0": {"std": 0},
        "'mean' must be one or three": {"mean": [1, 2]},
    }
    for inputs, op, cases in (
        (FILES, "decode_image", decoding),
        (FRAMES, "normalize_image", normalizing),
    ):
        done = sluice("check", config(tmp_path / "a.yaml", inputs, op, *cases.values()))
        assert done.returncode == 2
        for message in cases:
            assert message in done.stderr
