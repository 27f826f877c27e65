"""POST /infer, whose body is a file, and pictures through the other clients."""

import gzip
import json
import subprocess

import numpy as np
import tritonclient.http as triton
import web

import sluice as client_package
from pictures import framed, picture, saved, upright

CONFIG = """
inputs: {image: {dtype: bytes, shape: [rows]}}
constants: {version: {value: [7], dtype: int64}}
nodes: {small: {op: decode_image, input: image, resize: [2, 3]}}
outputs: {pixels: small, version: version}
"""


def curl(url, *flags):
    command = ["curl", "-s", "--noproxy", "*", "-w", "\n%{http_code}", url, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    body, _, status = done.stdout.rpartition("\n")
    return int(status), json.loads(body)


def test_a_picture_arrives_by_every_way(tmp_path):
    (tmp_path / "thumb.yaml").write_text(CONFIG)
    file = saved(picture(400, 300), "PNG")  # too large for the loop to copy
    want = framed(upright(file), [2, 3]).tolist()
    for name, data in ("cat.png", file), ("cat.gz", gzip.compress(file)):
        (tmp_path / name).write_bytes(data)
    body = "--data-binary", f"@{tmp_path}/cat.png"
    packed = "--data-binary", f"@{tmp_path}/cat.gz", "-H", "Content-Encoding: gzip"
    with web.serve(tmp_path, "double", tmp_path / "thumb.yaml") as server:
        for path, flags in ("infer", body), ("infer/thumb", body), ("infer", packed):
            assert curl(f"{server.url}/{path}", *flags) == (200, {"pixels": want, "version": [7]})
        for path, flags, status, message in [
            ("infer/double", body, 400, "whose only input is bytes"),
            ("infer/other", body, 404, "other"),
            ("infer", ("-X", "POST"), 400, "the body is empty; expected a file"),
            ("infer", ("-F", f"image=@{tmp_path}/cat.png"), 400, "the data is a multipart form"),
            ("infer", (), 405, "takes only POST"),
        ]:
            got, reply = curl(f"{server.url}/{path}", *flags)
            assert got == status and message in reply["error"], reply

        with client_package.Client(server.address) as client:
            assert client.infer(file, pipeline="thumb")["pixels"].tolist() == [want]
            assert client.infer([file] * 2, pipeline="thumb")["pixels"].tolist() == [want] * 2
        image = triton.InferInput("image", [1], "BYTES").set_data_from_numpy(
            np.array([file], object)
        )
        with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
            assert client.infer("thumb", [image]).as_numpy("pixels").tolist() == [want]
