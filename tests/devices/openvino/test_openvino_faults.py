"""What a server does when OpenVINO's calls fail."""

import numpy as np
import pytest

from harness import RpcError, Server, sluice

X = np.array([[0, 1, 2], [3, 3, 3]], np.float32)
WAIT, COMPILE = "ov_infer_request_wait", "ov_core_compile_model"


def assert_answers(client, x=X):
    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(client.infer({"x": x})["y"], expected, rtol=1e-5)


def assert_fails(client, function, x=X):
    with pytest.raises(RpcError) as error:
        client.infer({"x": x})
    assert error.value.code == "unavailable"
    assert error.value.message.endswith(
        f"device openvino:CPU failed: {function}: general error: the device is on fire"
    )


def health(client):
    (stage,) = client.call("stats")["stages"]["scores"]
    assert stage["device"] == "openvino:CPU"
    return stage["device_faults"], stage["replaced"]


def test_a_fault_fails_its_batch_and_three_in_a_row_move_the_stage(mocked, faults, scores):
    with Server(scores, env=mocked) as server:
        client = server.connect()
        assert_answers(client)
        functions = (
            WAIT,
            "ov_infer_request_start_async",
            "ov_infer_request_set_input_tensor_by_index",
        )
        for function in functions:
            (faults / function).touch()
            assert_fails(client, function)  # and its request is not used again
            (faults / function).rename(faults / "ov_compiled_model_create_infer_request")
            assert_fails(client, "ov_compiled_model_create_infer_request")
            (faults / "ov_compiled_model_create_infer_request").unlink()
            assert_answers(client)
        assert health(client) == (6, False)

        (faults / WAIT).touch()
        for _ in range(3):
            assert_fails(client, WAIT)
        assert_answers(client)
        assert health(client) == (9, True)
        server.wait_for_log("warning: .* failed 3 batches in a row; the stage runs on the CPU")


@pytest.mark.once
def test_every_batch_in_flight_is_answered_when_the_device_breaks(mocked, faults, scores):
    """Requests of different widths cannot share a batch, so several streams are busy."""
    with Server(scores, env=mocked) as server:
        client = server.connect()
        widths = {}
        for index in range(200):
            if index == 100:
                (faults / WAIT).touch()
            width = 1 + index % 50
            widths[client.send_infer({"x": np.zeros((1, width), np.float32)})] = width
        replies = [client.receive() for _ in widths]
        assert {reply.id for reply in replies} == set(widths)
        assert {reply.error["code"] for reply in replies if reply.error} == {"unavailable"}
        for reply in (reply for reply in replies if not reply.error):
            width = widths[reply.id]
            np.testing.assert_allclose(reply.arrays()["y"], [[1 / width] * width], rtol=1e-5)
        assert health(client)[1]


@pytest.mark.once
def test_a_bucket_that_does_not_compile_fails_only_its_own_batches(mocked, faults, scores):
    wider = np.ones((1, 5), np.float32)
    with Server(scores, env=mocked | {"SLUICE_STATIC_SHAPES": 1}) as server:
        client = server.connect()
        assert_answers(client)
        (faults / COMPILE).touch()
        assert_fails(client, COMPILE, wider)
        assert_answers(client)
        (faults / COMPILE).unlink()
        assert_answers(client, wider)
        assert health(client) == (1, False)


@pytest.mark.once
@pytest.mark.parametrize("name", ["openvino:CPU", "openvino:NPU"])
def test_a_stage_that_does_not_compile_is_an_error_at_start(mocked, faults, scores, name):
    (faults / COMPILE).touch()
    done = sluice("check", scores, env=mocked | {"DEVICE": name})
    assert done.returncode != 0
    assert name in done.stderr and f"{COMPILE}: general error: the device is on fire" in done.stderr
