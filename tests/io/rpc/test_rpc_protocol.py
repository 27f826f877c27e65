"""What a client may send, and what comes back."""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgpack
import numpy as np
import pytest
from rpc_pipelines import (
    HELD_ROWS,
    code_of,
    count_reaches,
    infer_bytes,
    replies_until_end,
    serve,
    stats_when,
)

from harness import Client, RpcError, Server

ROW = {"x": [[1, 2]]}


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with serve(tmp_path_factory.mktemp("rpc"), "double echo held batched") as running:
        yield running


@pytest.fixture
def client(server: Server) -> Iterator[Client]:
    with server.connect() as connected:
        yield connected


def assert_still_served(client: Client) -> None:
    assert client.infer(ROW, "double")["twice"].tolist() == [[2, 4]]


@pytest.mark.parametrize("rows", [0, 1, 3, 5000, 100_000])
def test_tensors_and_plain_lists_give_the_same(client: Client, rows: int) -> None:
    x = np.random.default_rng(rows).random((rows, 2), dtype=np.float32)
    for value in (x, x.tolist()):
        outputs = client.infer({"x": value}, "double")
        np.testing.assert_array_equal(outputs["twice"], x * 2, strict=True)
        np.testing.assert_array_equal(outputs["next"], x + 1, strict=True)


def test_strings_in_every_form(client: Client) -> None:
    texts = ["", "naïve 🙂", "a\0b"]
    assert client.infer({"text": texts}, "echo")["text"].tolist() == texts
    assert client.infer({"text": np.array(texts, object)}, "echo")["text"].tolist() == texts
    assert client.infer({"text": "alone"}, "echo")["text"].tolist() == ["alone"]


def test_options(client: Client) -> None:
    assert list(client.infer(ROW, "double", outputs=["next"])) == ["next"]
    assert len(client.infer(ROW, "double", timeout_ms=float("inf"), stream=7, end=True)) == 2
    assert len(client.infer(ROW, "double", timeout_ms=None, stream=None, outputs=None)) == 2
    assert len(client.call("infer", "double", ROW, None)) == 2


def test_describe(client: Client) -> None:
    pipelines = client.call("describe")["pipelines"]
    matrix = {"dtype": "float32", "shape": ["rows", 2]}
    assert list(pipelines) == ["double", "echo", "held", "batched"]
    assert pipelines["double"] == {
        "inputs": {"x": matrix},
        "outputs": {"twice": matrix, "next": matrix},
    }


@pytest.mark.parametrize(
    ("inputs", "options", "expected"),
    [
        ({}, {}, "'x' is missing"),
        ([1], {}, "expected the inputs as a map"),
        ({"y": [[1, 2]]}, {}, "the inputs are 'x'"),
        ({1: [[1, 2]]}, {}, "a string as an input's name"),
        ({"x": None}, {}, "got nil"),
        ({"x": [[1, 2, 3]]}, {}, "expected [rows, 2]"),
        ({"x": [[1, 2], [3]]}, {}, "ragged"),
        ({"x": [[1, 2]] * 50_000 + [[1, "2"]]}, {}, "item 100001: expected a number"),
        ({"x": np.zeros((1, 2))}, {}, "is float64, expected float32"),
        ({"x": {"dtype": "float32", "shape": [1, 2], "data": b"1"}}, {}, "a bin of 8 bytes"),
        ({"x": {"dtype": "float32", "shape": [2**64 - 1, 2], "data": b""}}, {}, "overflows"),
        (ROW, [], "expected the options as a map"),
        (ROW, {"timeout": 1}, "expected one of timeout_ms, stream, end, outputs"),
        (ROW, {"timeout_ms": 0}, "above 0"),
        (ROW, {"timeout_ms": float("nan")}, "above 0"),
        (ROW, {"outputs": []}, "one or more names"),
        (ROW, {"outputs": ["z"]}, "the outputs are 'twice', 'next'"),
        (ROW, {"outputs": ["next", "next"]}, "given twice"),
        (ROW, {"stream": 1.5}, "an integer or a string"),
        (ROW, {"stream": "k" * 257}, "1 to 256 bytes"),
        (ROW, {"stream": "k", "end": 1}, "true or false"),
        (ROW, {"end": True}, "'stream'"),
    ],
)
def test_a_wrong_request_fails_alone_and_is_counted(
    client: Client, inputs: Any, options: Any, expected: str
) -> None:
    failed = client.call("stats")["pipelines"]["double"]["failed"]
    with pytest.raises(RpcError) as raised:
        client.call("infer", "double", inputs, options)
    assert raised.value.code == "invalid_input"
    assert expected in raised.value.message
    assert count_reaches(client, "double", "failed", failed + 1)["failed"] == failed + 1
    assert_still_served(client)


ECHO = b"\x94\x00\x05\xa5infer\x92\xa4echo"


@pytest.mark.parametrize(
    ("message", "code", "expected"),
    [
        (msgpack.packb([0, 5, "train", []]), "not_found", "infer, describe, stats"),
        (msgpack.packb([0, 5, "describe", [1]]), "invalid_input", "no parameters"),
        (msgpack.packb([0, 5, "stats", [[1]]]), "invalid_input", "or an uptime in seconds"),
        (msgpack.packb([0, 5, "stats", [True]]), "invalid_input", "or an uptime in seconds"),
        (msgpack.packb([0, 5, "stats", None]), "invalid_input", "parameters as a list"),
        (msgpack.packb([0, 5, "stats"]), "invalid_input", "[0, id, method, parameters]"),
        (msgpack.packb([0, 5, [1], []]), "invalid_input", "method as a string"),
        (msgpack.packb([0, 5, "infer", []]), "invalid_input", "[pipeline, inputs]"),
        (msgpack.packb([0, 5, "infer", [None, {}]]), "invalid_input", "name as a string"),
        (infer_bytes(5, "triple", ROW), "not_found", "'double'"),
        (infer_bytes(5, "", ROW), "not_found", "'double'"),
        (ECHO + b"\x81\xa4text\xa2a\xff", "invalid_input", "valid UTF-8"),
        (ECHO + b"\x81\xa2\xff\xfe\xa0", "invalid_input", "no input '??'"),
        (ECHO + b"\x82\xa4text\xa0\xa4text\xa0", "invalid_input", "given twice"),
        (
            ECHO.replace(b"\x92", b"\x93") + b"\x80\x82\xa3end\xc2\xa3end\xc2",
            "invalid_input",
            "twice",
        ),
    ],
)
def test_a_wrong_call_gets_an_error(
    client: Client, message: bytes, code: str, expected: str
) -> None:
    client.socket.sendall(message)
    reply = client.receive()
    assert reply.error
    assert (reply.id, reply.error["code"]) == (5, code)
    assert expected in reply.error["message"]
    assert_still_served(client)


def test_a_bad_request_inside_a_batch_fails_alone(client: Client) -> None:
    ids = [99 if i == 5 else i % 3 for i in range(HELD_ROWS)]
    sent = [client.send_infer({"id": [each]}, "batched") for each in ids]
    replies = {reply.id: reply for reply in (client.receive() for _ in sent)}
    for request, each in zip(sent, ids, strict=True):
        if each == 99:
            assert code_of(replies[request]) == "invalid_input"
        else:
            assert replies[request].arrays()["row"].tolist() == [[10 + each]]


def test_pipelined_requests_each_get_their_own_reply(client: Client) -> None:
    count = 10_000
    stream = b"".join(infer_bytes(i, "double", {"x": [[i, 0]]}) for i in range(count))
    with ThreadPoolExecutor() as pool:
        pool.submit(client.socket.sendall, stream)
        replies = [client.receive() for _ in range(count)]
    assert {r.id: r.arrays()["twice"][0, 0] for r in replies} == {i: 2 * i for i in range(count)}


def test_replies_overtake_except_within_a_stream(client: Client) -> None:
    slow = client.send_infer({"x": [1]}, "held", stream="a")
    behind = [
        client.send_infer(ROW, "double", stream="a"),
        client.send_infer({}, "double", stream="a", unknown=1),
        client.send_infer(ROW, "triple", stream="a"),
        client.send_infer({"x": np.zeros((50_000, 2), np.float32)}, "double", stream="a"),
    ]
    free = {client.send_infer(ROW, "double", stream=key) for key in [None, *range(600)]}
    assert {client.receive().id for _ in free} == free
    last = client.send_infer({"x": [1] * (HELD_ROWS - 1)}, "held", stream="a", end=True)
    assert [client.receive().id for _ in range(6)] == [slow, *behind, last]


@pytest.mark.parametrize("garbage", [b"GET / HTTP/1.1\r\n" * 20_000, b"\xdd\x10\0\0\0"], ids=len)
def test_other_bytes_close_the_connection_after_its_replies(
    server: Server, client: Client, garbage: bytes
) -> None:
    before = client.call("stats")["connections"]["not_protocol"]
    with server.connect() as stranger:
        stranger.socket.sendall(infer_bytes(1, "held", {"x": [3]}) + garbage)
        stats_when(client, lambda stats: stats["connections"]["not_protocol"] > before)
        client.infer({"x": [1] * (HELD_ROWS - 1)}, "held")
        assert [r.arrays()["y"].tolist() for r in replies_until_end(stranger)] == [[6]]


def test_a_half_closed_client_gets_every_reply(server: Server, client: Client) -> None:
    client.socket.sendall(infer_bytes(1, "held", {"x": [3]}) + infer_bytes(2, "double", ROW)[:-1])
    client.socket.shutdown(socket.SHUT_WR)
    cut = client.receive()
    assert (cut.id, code_of(cut)) == (2, "invalid_input")
    with server.connect() as other:
        other.infer({"x": [1] * (HELD_ROWS - 1)}, "held")
    assert [(r.id, code_of(r)) for r in replies_until_end(client)] == [(1, "ok")]
