"""The clients that docs/http.md prints."""

import re

import numpy as np

import reference
from harness import ROOT, Server
from models import tiny_bert


def test_the_three_clients_get_the_same_vector(tmp_path, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/http.md").read_text(), re.S)
    folder = tiny_bert(tmp_path / "all-MiniLM-L6-v2")
    with Server(folder, "--http", "127.0.0.1:0") as server:
        exec(example.replace("127.0.0.1:7401", server.url.removeprefix("http://")), {})
    want = reference.embed(folder, ["a cat"], max_tokens=64)[0, 0]
    np.testing.assert_allclose(
        list(map(float, capsys.readouterr().out.split())), [want] * 3, atol=1e-5
    )
