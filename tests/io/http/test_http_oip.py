"""The Open Inference Protocol, through tritonclient and by hand."""

import json
import random
import struct

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
import web
import yaml
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException

TYPES = {
    "BOOL": ("bool", [True, False]),
    "UINT8": ("uint8", [0, 255]),
    "INT8": ("int8", [-128, 127]),
    "INT16": ("int16", [-32768, 32767]),
    "INT32": ("int32", [-(2**31), 2**31 - 1]),
    "INT64": ("int64", [-(2**63), 2**63 - 1]),
    "FP16": ("float16", [0.5, -65504]),
    "BF16": ("bfloat16", [0.5, -3]),
    "FP32": ("float32", [0.1, 3e38]),
    "FP64": ("float64", [0.1, 1e308]),
    "BYTES": ("string", ['"é\\\n\0'.encode(), b""]),
}
INFER = "/v2/models/double/infer"


def identity(folder, name, types):
    path = folder / f"{name}.yaml"
    config = {
        "inputs": {key: {"dtype": dtype, "shape": ["rows"]} for key, dtype in types.items()},
        "nodes": {f"same_{key}": {"op": "identity", "input": key} for key in types},
        "outputs": {key: f"same_{key}" for key in types},
    }
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oip")
    others = [
        identity(folder, "types", {key: dtype for key, (dtype, _) in TYPES.items()}),
        identity(folder, "blob", {"x": "bytes"}),
        f'a/"b" é={identity(folder, "odd", {"x": "string"})}',
    ]
    with web.serve(folder, "double total held", *others) as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as connected:
        yield connected


def tensor(name, datatype, array, binary=True):
    return triton.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array, binary)


def test_descriptions(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("double") and client.is_model_ready("double", "1")
    assert not client.is_model_ready("triple") and not client.is_model_ready("double", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    rows = {"datatype": "FP32", "shape": [-1, 2]}
    assert client.get_model_metadata("double", "1") == {
        "name": "double",
        "platform": "sluice",
        "versions": ["1"],
        "inputs": [{"name": "x", **rows}],
        "outputs": [{"name": "twice", **rows}, {"name": "ratio", **rows}],
    }
    config = client.get_model_config("double")
    assert config["max_batch_size"] == 0 and "sequence_batching" not in config
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 2]}]
    assert "sequence_batching" in client.get_model_config("total")
    index = client.get_model_repository_index()
    assert index[0] == {"name": "double", "version": "1", "state": "READY"}
    assert client.get_model_metadata(index[-1]["name"])["name"] == 'a/"b" é'
    with pytest.raises(InferenceServerException, match=r"404.*no pipeline 'triple'"):
        client.get_model_metadata("triple")


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False])
def test_every_type_comes_back_unchanged(client, binary_in, binary_out):
    """The client has no JSON form of BF16. The BOOL before them leaves the others unaligned."""
    kinds = {"string": object, "bfloat16": ml_dtypes.bfloat16}
    sent = {key: np.array(v + v[:1], kinds.get(t, t)) for key, (t, v) in TYPES.items()}
    inputs = [tensor(key, key, x, binary_in or key == "BF16") for key, x in sent.items()]
    wanted = [triton.InferRequestedOutput(k, binary_out or k == "BF16") for k in reversed(TYPES)]
    result = client.infer("types", inputs, outputs=wanted, request_id='7 "é"')
    assert result.get_response()["id"] == '7 "é"'
    assert [output["name"] for output in result.get_response()["outputs"]] == list(TYPES)[::-1]
    for key, x in sent.items():
        got = result.as_numpy(key)
        if key == "BYTES" and not binary_out:
            got = np.array([text.encode() for text in got], object)
        assert_array_equal(got, x, strict=key != "BF16")


@pytest.mark.parametrize("rows", [0, 1, 200_000])
@pytest.mark.parametrize("packing", [None, "gzip", "deflate"])
def test_sizes_and_compression(client, rows, packing):
    x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
    options = {"request_compression_algorithm": packing, "response_compression_algorithm": packing}
    result = client.infer("double", [tensor("x", "FP32", x)], **options)
    assert_array_equal(result.as_numpy("twice"), 2 * x, strict=True)


def test_a_large_request_as_json(client):
    x = np.arange(20_000, dtype=np.float32).reshape(-1, 2) / 7
    wanted = [triton.InferRequestedOutput("twice", binary_data=False)]
    result = client.infer("double", [tensor("x", "FP32", x, False)], outputs=wanted)
    assert_array_equal(result.as_numpy("twice"), 2 * x, strict=True)
    assert result.as_numpy("ratio") is None


@pytest.mark.parametrize("binary", [True, False])
def test_nan_reaches_the_client(client, binary):
    inputs = [tensor("x", "FP32", np.array([[0, 3]], np.float32))]
    result = client.infer("double", inputs, outputs=[triton.InferRequestedOutput("ratio", binary)])
    assert_array_equal(result.as_numpy("ratio"), [[np.nan, 1]])


def test_nested_data_and_strict_json(server):
    body = {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [2, 2], "data": [[0, 1], [3e38, 2]]}]
    }
    twice, ratio = web.ask(server, INFER, body).value()["outputs"]
    assert twice == {"name": "twice", "datatype": "FP32", "shape": [2, 2], "data": [0, 2, None, 4]}
    assert ratio["data"] == [None, 1, 1, 1]


def test_bytes_need_not_be_text_but_strings_must(client):
    inputs = [tensor("x", "BYTES", np.array([b"\xff\x00", b"a"], object))]
    assert client.infer("blob", inputs).as_numpy("x").tolist() == [b"\xff\x00", b"a"]
    with pytest.raises(InferenceServerException, match=r"400.*ask for it as binary"):
        client.infer("blob", inputs, outputs=[triton.InferRequestedOutput("x", False)])
    with pytest.raises(InferenceServerException, match=r"400.*valid UTF-8"):
        client.infer('a/"b" é', inputs)


def test_sequences_span_connections_and_start_afresh(server):
    def step(key, x, **flags):
        with triton.InferenceServerClient(server.url.removeprefix("http://")) as fresh:
            inputs = [tensor("x", "INT64", np.array([x]))]
            return fresh.infer("total", inputs, sequence_id=key, **flags).as_numpy("sum").item()

    assert [step(7, 1, sequence_start=True), step("other", 10, sequence_start=True)] == [1, 10]
    assert [step(7, 2), step("other", 20), step(0, 5), step(0, 5)] == [3, 30, 5, 5]
    assert step(7, 4, sequence_start=True) == 4
    assert [step(7, 1, sequence_end=True), step("other", 1, sequence_end=True)] == [5, 31]
    with pytest.raises(InferenceServerException, match=r"400.*not marked as its start"):
        step(7, 1)
    assert step(8, 6, sequence_start=True, sequence_end=True) == 6
    web.count_reaches(server, "total", "streams", 0)


def test_a_timeout_is_in_microseconds(server, client):
    with pytest.raises(InferenceServerException, match=r"503.*timeout passed"):
        client.infer("held", [tensor("x", "FP32", np.ones((1, 2), np.float32))], timeout=20_000)
    web.count_reaches(server, "held", "dropped", 1)


def changed(**fields):
    return {"inputs": [web.ONE_ROW["inputs"][0] | fields]}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "empty"),
        (b'{"inputs": [', 400, "not valid JSON"),
        (b'{"id": "\xff"}', 400, "not valid JSON"),
        (b'{"id": "\\ud800"}', 400, "not valid JSON"),
        (b"[1]", 400, "must be a JSON object"),
        (b'{"a":' + b"[" * 100_000, 413, "nested more than 32"),
        ({}, 400, "'inputs' is missing"),
        ({"inputs": []}, 400, "input 'x' is missing"),
        ({"inputs": [3]}, 400, "objects in the list"),
        ({"inputs": web.ONE_ROW["inputs"] * 2}, 400, "given twice"),
        (changed(name="y"), 400, "no input 'y'"),
        (changed(datatype="FP64"), 400, "expected FP32, got 'FP64'"),
        (changed(datatype=None), 400, "'datatype' is missing"),
        (changed(shape=[-1, 2]), 400, "from 0 up, got -1"),
        (changed(shape=[2**62, 2**62]), 400, "overflows"),
        (changed(shape=[2**64, 2]), 400, "too big"),
        (changed(shape=[2**40, 2]), 400, "flat list of 2199023255552"),
        (changed(shape=[2**40, 0], data=[]), 413, "is empty"),
        (changed(shape=[1.5, 2]), 400, "integers"),
        (changed(shape=[1] * 9), 400, "at most 8 axes"),
        (changed(shape=[2]), 400, "expected [rows, 2]"),
        (changed(data=[1]), 400, "flat list of 2"),
        (changed(data=[[1], [2]]), 400, "has the shape [2, 1]"),
        (changed(data=[[1], 2]), 400, "ragged"),
        (changed(data=[1, "2"]), 400, "expected a number"),
        (changed(data=[1, 1e39]), 400, "range of float32"),
        (changed(data=None), 400, "'data' is missing"),
        (changed(data=None, parameters={"binary_data_size": 8}), 400, "0 bytes are left"),
        (changed(parameters={"shared_memory_region": "/etc/passwd"}), 400, "shared memory"),
        (web.ONE_ROW | {"outputs": [{"name": "thrice"}]}, 400, "no output 'thrice'"),
        (web.ONE_ROW | {"outputs": [{"name": "twice"}] * 3}, 400, "given twice"),
        (web.ONE_ROW | {"parameters": {"timeout": -1}}, 400, "'timeout'"),
        (web.ONE_ROW | {"parameters": {"sequence_id": "k" * 257}}, 400, "'sequence_id'"),
        (web.ONE_ROW | {"parameters": 1}, 400, "'parameters'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_requests(server, body, status, cause):
    connection = web.connect(server.url)
    answer = web.receive(web.send(connection, INFER, body))
    assert answer.status == status and list(answer.json()) == ["error"]
    assert cause in answer.json()["error"]
    assert web.receive(web.send(connection, INFER, web.ONE_ROW)).status == 200
    connection.close()


@pytest.mark.parametrize(
    ("model", "datatype", "shape", "size", "data", "cause"),
    [
        ("double", "FP32", [1, 2], 7, bytes(7), "takes 8 bytes"),
        ("double", "FP32", [1, 2], 8, bytes(7), "7 bytes are left"),
        ("double", "FP32", [1, 2], 8, bytes(9), "1 bytes more"),
        ("double", "FP32", [1, 2], -8, bytes(8), "from 0 up"),
        ("blob", "BYTES", [1], 5, struct.pack("<I", 2**32 - 1) + b"a", "not 1 elements"),
        ("blob", "BYTES", [1], 8, bytes(8), "not 1 elements"),
        ("blob", "BYTES", [1000], 4, bytes(4), "not 1000 elements"),
        ("types", "BOOL", [1], 1, b"\2", "0 or 1"),
    ],
)
def test_bad_binary_requests(server, model, datatype, shape, size, data, cause):
    entry = {"name": datatype if model == "types" else "x", "datatype": datatype, "shape": shape}
    head = json.dumps({"inputs": [entry | {"parameters": {"binary_data_size": size}}]}).encode()
    length = {"Inference-Header-Content-Length": str(len(head))}
    answer = web.ask(server, f"/v2/models/{model}/infer", head + data, length)
    assert answer.status == 400 and cause in answer.json()["error"]


@pytest.mark.parametrize("length", ["-1", "0", "x", "99999", "9" * 30])
def test_a_wrong_length_of_the_json(server, length):
    answer = web.ask(server, INFER, web.ONE_ROW, {"Inference-Header-Content-Length": length})
    assert answer.status == 400 and "Inference-Header-Content-Length" in answer.json()["error"]


def test_damaged_requests_are_never_the_servers_fault(server):
    rng = random.Random(6)
    whole = json.dumps(web.ONE_ROW | {"outputs": [{"name": "twice"}], "id": "1"}).encode()
    connection, seen = web.connect(server.url), set()
    for _ in range(300):
        body = bytearray(whole)
        at = rng.randrange(len(body))
        body[at : at + rng.randrange(3)] = bytes(
            rng.choices(b'[]{}",:-019e. \\\0\xff', k=rng.randrange(3))
        )
        answer = web.receive(web.send(connection, INFER, bytes(body)))
        assert ("outputs" if answer.status == 200 else "error") in answer.json()
        seen.add(answer.status)
    connection.close()
    assert seen == {200, 400}
