"""The text routes, through openai and huggingface_hub and by hand. Texts are model-written."""

import json
import shutil

import msgpack
import numpy as np
import openai
import pytest
import tokenizers
import web
import yaml
from huggingface_hub import InferenceClient
from numpy.testing import assert_allclose

import reference
from harness import Server
from models import tiny_bert

LIMIT = 64
LONG = " ".join(f"{word}{i}" for i in range(300) for word in ("the quick ", "x"))
TEXTS = ["Hello world", "How do I transfer money?", LONG, "", 'é "9" + 7\0']
LABELS = ["no", 'peut-être, "maybe"', "yes"]


def close(got, want):
    assert_allclose(got, want, atol=1e-4)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("text")
    tiny_bert(root / "embedder")
    prompts = {"prompts": {"query": "the question: "}}
    (root / "embedder" / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    tiny_bert(root / "reranker", labels=["relevant"])
    tiny_bert(root / "classifier", labels=LABELS)
    return root


@pytest.fixture(scope="module")
def server(folders):
    models = [folders / name for name in ("embedder", "reranker", "classifier")]
    with web.serve(folders, "double", *models, "--pooling", "mean") as running:
        yield running


def embeddings(folders, texts, **options):
    return reference.embed(folders / "embedder", texts, max_tokens=LIMIT, **options)


def logits(folder, texts, pairs=None):
    return np.stack(reference.first_outputs(folder, texts, pairs, LIMIT))


def openai_client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


@pytest.fixture(scope="module")
def client(server):
    with openai_client(server) as connected:
        yield connected


@pytest.mark.parametrize("form", [openai.NOT_GIVEN, "float"], ids=["base64", "float"])
def test_openai_embeddings(client, folders, form):
    reply = client.embeddings.create(model="embedder", input=TEXTS, encoding_format=form)
    assert [entry.index for entry in reply.data] == list(range(len(TEXTS)))
    close([entry.embedding for entry in reply.data], embeddings(folders, TEXTS))
    encoded = reference.encode(folders / "embedder" / "tokenizer.json", TEXTS, None, LIMIT)
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(len(e.ids) for e in encoded)
    assert (reply.object, reply.model, reply.data[0].object) == ("list", "embedder", "embedding")


@pytest.mark.parametrize("dimensions", [1, 5, 6, 32])
def test_openai_dimensions_are_cut_then_normalised(client, folders, dimensions):
    reply = client.embeddings.create(
        model="any-org/embedder", input=TEXTS[0], dimensions=dimensions
    )
    want = embeddings(folders, TEXTS[:1])[0, :dimensions]
    close(reply.data[0].embedding, want / np.linalg.norm(want))


def test_more_texts_than_a_batch_holds_are_split(server, client, folders):
    texts = [str(i) for i in range(2048)]
    before = web.ask(server, "/stats").value()["pipelines"]["embedder"]
    reply = client.embeddings.create(model="embedder", input=texts)
    close([entry.embedding for entry in reply.data[::89]], embeddings(folders, texts[::89]))
    after = web.count_reaches(server, "embedder", "rows", before["rows"] + len(texts))
    assert after["batches"] > before["batches"] + 1 and after["answered"] == before["answered"] + 1


def test_openai_models_and_errors(client):
    assert [model.id for model in client.models.list()] == ["embedder"]
    assert client.models.retrieve("embedder").id == "embedder"
    with pytest.raises(openai.NotFoundError, match="NAME=TARGET") as missing:
        client.embeddings.create(model="text-embedding-3-small", input="a")
    assert (missing.value.code, missing.value.param) == ("model_not_found", "model")
    for ids in [[1, 2]], [1, 2]:
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
            client.embeddings.create(model="embedder", input=ids)


@pytest.mark.parametrize(
    ("body", "param", "cause"),
    [
        (b"{", None, "not valid JSON"),
        (b'{"input": "\xc3("}', None, "UTF-8"),
        ({}, "input", "missing"),
        ({"input": []}, "input", "empty"),
        ({"input": ""}, "input", "empty"),
        ({"input": ["a", None]}, "input", "strings"),
        ({"input": ["a"] * 2049}, "input", "limit is 2048"),
        ({"input": "a", "dimensions": 0}, "dimensions", "from 1 up"),
        ({"input": "a", "dimensions": 33}, "dimensions", "has 32"),
        ({"input": "a", "encoding_format": "int8"}, "encoding_format", "'float' or 'base64'"),
        ({"input": "a", "model": 3}, "model", "a string"),
        ({"input": "a", "model": "reranker"}, "model", "not an embedding model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_openai_requests(server, body, param, cause):
    answer = web.ask(server, "/v1/embeddings", body)
    error = answer.json()["error"]
    assert (answer.status, error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert cause in error["message"] and error["code"]


@pytest.mark.parametrize("path", ["", "/embed"])
def test_feature_extraction(server, folders, path):
    extract = InferenceClient(server.url + path, token="unused").feature_extraction
    close(extract(TEXTS[0]), embeddings(folders, TEXTS[:1]))
    close(extract(TEXTS), embeddings(folders, TEXTS))
    raw = embeddings(folders, TEXTS, normalize=False)
    close(extract(TEXTS, normalize=False), raw)
    close(extract(TEXTS, normalize=False, dimensions=3), raw[:, :3])
    close(extract("cat", prompt_name="query"), embeddings(folders, ["the question: cat"]))
    close(extract("cat", truncate=False), embeddings(folders, ["cat"]))


def test_similarity_and_classification(server, folders):
    hub = InferenceClient(server.url, token="unused")
    vectors = embeddings(folders, TEXTS)
    close(hub.sentence_similarity(TEXTS[0], TEXTS[1:]), vectors[1:] @ vectors[0])
    (scores,) = np.exp(logits(folders / "classifier", TEXTS[:1]))
    got = hub.text_classification(TEXTS[0])
    assert [entry.label for entry in got] == [LABELS[i] for i in np.argsort(-scores)]
    close([entry.score for entry in got], np.sort(scores / scores.sum())[::-1])
    assert hub.text_classification(TEXTS[0], top_k=2) == got[:2]


@pytest.fixture
def cut_on_the_left(monkeypatch):
    def encode(path, texts, pairs, max_tokens):
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens, direction="left")
        return tokenizer.encode_batch(list(zip(texts, pairs, strict=True)) if pairs else texts)

    monkeypatch.setattr(reference, "encode", encode)


@pytest.mark.usefixtures("cut_on_the_left")
def test_texts_and_pairs_can_lose_their_starts(server, folders):
    texts = [LONG[:size] for size in (10, 130, 131, 132, 133, 900, 2000, None)]
    left = {"truncation_direction": "Left"}
    close(web.ask(server, "/embed", {"inputs": texts, **left}).value(), embeddings(folders, texts))
    for query in texts[0], texts[5]:
        body = {"query": query, "texts": texts, "raw_scores": True, **left}
        ranks = sorted(web.ask(server, "/rerank", body).value(), key=lambda rank: rank["index"])
        want = logits(folders / "reranker", [query] * len(texts), texts)[:, 0]
        close([rank["score"] for rank in ranks], want)


def test_rerank(server, folders):
    raw = logits(folders / "reranker", ["my card"] * len(TEXTS), TEXTS)[:, 0]
    order, scores = np.argsort(-raw).tolist(), 1 / (1 + np.exp(-raw))
    for path in "/rerank", "/":
        ranks = web.ask(server, path, {"query": "my card", "texts": TEXTS}).value()
        assert [list(rank) for rank in ranks] == [["index", "score"]] * len(TEXTS)
        assert [rank["index"] for rank in ranks] == order
        close([rank["score"] for rank in ranks], scores[order])
    body = {"query": "my card", "texts": TEXTS, "raw_scores": True, "return_text": True}
    ranks = web.ask(server, "/rerank", body).value()
    close([rank["score"] for rank in ranks], raw[order])
    assert [rank["text"] for rank in ranks] == [TEXTS[i] for i in order]

    documents = [{"text": TEXTS[0]}, *TEXTS[1:]]
    body = {"query": "my card", "documents": documents, "top_n": 2, "model": "reranker"}
    for path in "/rerank", "/v1/rerank", "/v2/rerank":
        results = web.ask(server, path, body | {"return_documents": True}).value()["results"]
        assert [(r["index"], r["document"]["text"]) for r in results] == [
            (i, TEXTS[i]) for i in order[:2]
        ]
        close([result["relevance_score"] for result in results], scores[order[:2]])


def test_predict_takes_texts_pairs_and_both_at_once(server, folders):
    def check(got, texts):
        (want,) = logits(folders / "classifier", texts[:1], texts[1:])
        assert [entry["label"] for entry in got] == [LABELS[i] for i in np.argsort(-want)]
        close([entry["score"] for entry in got], np.sort(want)[::-1])

    def predict(inputs):
        return web.ask(server, "/predict", {"inputs": inputs, "raw_scores": True}).value()

    check(predict("a cat"), ["a cat"])
    check(predict(["a cat", "a dog"]), ["a cat", "a dog"])
    batch = [["a cat"], ["a cat", "a dog"], ["a cat", ""], [LONG]]
    for got, texts in zip(predict(batch), batch, strict=True):
        check(got, texts)


def test_tokenize_gives_whole_texts_with_offsets_in_bytes(server, folders):
    texts = ["Café [SEP] cats", LONG, " "]
    rows = web.ask(server, "/tokenize", {"inputs": texts}).value()
    want = reference.encode(folders / "embedder" / "tokenizer.json", texts, None, 10**6)
    assert [[token["id"] for token in row] for row in rows] == [e.ids for e in want]
    assert rows[0][0] == {
        "id": want[0].ids[0],
        "text": "[CLS]",
        "special": True,
        "start": None,
        "stop": None,
    }
    assert [(t["text"], t["start"], t["stop"]) for t in rows[0][4:6]] == [
        ("é", 3, 5),
        ("[SEP]", 6, 11),
    ]
    bare = web.ask(server, "/tokenize", {"inputs": texts, "add_special_tokens": False}).value()
    assert bare == [row[1:-1] for row in rows]


def test_info(server):
    info = web.ask(server, "/info").value()
    assert (info["model_id"], info["max_input_length"]) == ("embedder", LIMIT)
    assert info["model_type"] == {"embedding": {"pooling": "mean"}}
    too_many = {"inputs": ["a"] * (info["max_client_batch_size"] + 1)}
    assert web.ask(server, "/embed", too_many).status == 422


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/embed", b"nonsense", 422, "not valid JSON"),
        ("/embed", {"inputs": []}, 400, "empty"),
        ("/embed", {"inputs": 3}, 422, "a string or a list"),
        ("/embed", {"inputs": "a", "normalize": "yes"}, 422, "true or false"),
        (
            "/embed",
            {"inputs": ["a", LONG], "truncate": False},
            422,
            "input 1 has more than the model's 64",
        ),
        ("/embed", {"inputs": "a", "truncation_direction": "up"}, 422, "'right' or 'left'"),
        ("/embed", {"inputs": "a", "prompt_name": "../x"}, 422, "has 'query'"),
        ("/rerank", {"query": "a", "texts": []}, 400, "empty"),
        ("/rerank", {"texts": ["a"]}, 422, "'query' is missing"),
        ("/rerank", {"query": "a", "texts": [1]}, 422, "strings"),
        ("/v1/rerank", {"query": "a", "documents": ["a"], "top_n": 0}, 422, "'top_n'"),
        (
            "/v1/rerank",
            {"query": "a", "documents": ["a"], "model": "classifier"},
            424,
            "not a reranker",
        ),
        (
            "/v1/rerank",
            {"query": "a", "documents": ["a"], "model": "/etc/passwd"},
            404,
            "no pipeline",
        ),
        ("/predict", {"inputs": []}, 400, "empty"),
        ("/predict", {"inputs": ["a", "b", "c"]}, 422, "a pair"),
        ("/predict", {"inputs": [[]]}, 422, "a pair"),
        ("/similarity", {"inputs": {"source_sentence": "a", "sentences": []}}, 400, "empty"),
        ("/tokenize", {"inputs": []}, 400, "empty"),
        ("/tokenize", {"inputs": "." * 300_000}, 413, "more than 262144 tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tei_requests(server, path, body, status, cause):
    answer = web.ask(server, path, body)
    assert answer.status == status and list(answer.json()) == ["error", "error_type"]
    assert cause in answer.json()["error"]


def test_the_socket_sees_the_model_as_without_http(server):
    client, subscriber = server.connect(), server.connect()
    described = client.call("describe")["pipelines"]["embedder"]
    assert [list(described[side]) for side in ("inputs", "outputs")] == [
        ["text", "text_pair"],
        ["embedding"],
    ]
    assert [
        entry["name"] for entry in web.ask(server, "/v2/models/embedder").value()["outputs"]
    ] == ["embedding"]
    outputs = client.infer({"text": "a cat"}, "embedder")
    assert list(outputs) == ["embedding"]
    subscriber.call("subscribe", "embedder")
    web.ask(server, "/embed", {"inputs": "a cat", "normalize": False}).value()
    _, _, (result,) = next(msgpack.Unpacker(subscriber.socket.makefile("rb", 0)))
    assert list(result["outputs"]) == ["embedding"]
    close(
        np.frombuffer(result["outputs"]["embedding"]["data"], np.float32), outputs["embedding"][0]
    )


def test_any_pipeline_with_the_names_serves_and_nan_stays_parseable(folders, tmp_path):
    text = {"dtype": "string", "shape": ["rows"]}
    config = {
        "inputs": {"text": text},
        "constants": {"zero": {"value": 0, "dtype": "float32"}},
        "nodes": {
            "model": {
                "op": "model",
                "input": "text",
                "path": str(folders / "embedder"),
                "pooling": "cls",
            },
            "broken": {"op": "div", "inputs": ["model", "zero"]},
        },
        "outputs": {"embedding": "broken"},
    }
    (tmp_path / "nan.yaml").write_text(yaml.safe_dump(config))
    other = shutil.copytree(folders / "embedder", tmp_path / "other")
    (other / "config_sentence_transformers.json").write_text("{")
    flags = ("--pooling", "cls", "--http", "127.0.0.1:0")
    with Server(tmp_path / "nan.yaml", other, *flags) as server, openai_client(server) as client:
        assert "the model has no prompts" in server.log
        assert web.ask(server, "/embed", {"inputs": "a"}).value() == [[None] * 32]
        assert np.isnan(InferenceClient(server.url, token="unused").feature_extraction("a")).all()
        assert np.isnan(client.embeddings.create(model="nan", input="a").data[0].embedding).all()
        reply = client.embeddings.create(model="other", input=TEXTS)
        close([entry.embedding for entry in reply.data], embeddings(folders, TEXTS, pooling="cls"))
        assert (
            "/v1/models"
            in web.ask(server, "/v1/embeddings", {"input": "a"}).json()["error"]["message"]
        )
        for path in "/rerank", "/predict":
            assert web.ask(server, path, {"inputs": "a"}).status == 424


@pytest.mark.parametrize(("name", "kind"), [("reranker", "reranker"), ("classifier", "classifier")])
def test_a_server_of_one_scoring_model(folders, name, kind):
    with Server(folders / name, "--http", "127.0.0.1:0") as server:
        names = web.ask(server, "/info").value()["model_type"][kind]["id2label"]
        assert list(names.values()) == (LABELS if kind == "classifier" else ["relevant"])
        assert len(web.ask(server, "/", {"inputs": "a"}).value()) == len(names)
        assert web.ask(server, "/embed", {"inputs": "a"}).json()["error_type"] == "Backend"


@pytest.mark.once
def test_minilm_by_its_name_on_the_hub(minilm):
    name = "Xenova/all-MiniLM-L6-v2"
    with (
        Server(f"mini=hf:{name}", "--http", "127.0.0.1:0") as server,
        openai_client(server) as client,
    ):
        info = web.ask(server, "/info").value()
        assert info["model_id"] == name
        reply = client.embeddings.create(model=name, input=TEXTS)
    want = reference.embed(minilm, TEXTS, max_tokens=info["max_input_length"])
    close([entry.embedding for entry in reply.data], want)
