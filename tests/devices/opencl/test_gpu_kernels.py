"""What only a GPU gets. The layer makes any device pass for one."""

import accelerators
import pytest
from cases_fused import F, blind, by_position, mask_of, selected, tokens, zeroed
from cases_nn import data
from sheets import CLOSE, Case, Node, Request, Sheet, stored

from harness import Server
from models import tiny_bert

REQUESTS = (Request(1), Request(3, 16), Request(2, 70), Request(7, 33, hard=True))


def attention(masking, depth, heads=2):
    """Without projections, for which CLBlast would compile again."""

    def split(salt, perm):
        x = tokens(width=heads * depth, salt=salt)
        return Node("transpose", Node("reshape", x, shape=[0, 0, heads, depth]), perm=perm)

    scores = Node("matmul", split(0, [0, 2, 1, 3]), split(1, [0, 2, 3, 1]))
    odds = masking(Node("scale", scores, factor=0.1), Node("unsqueeze", mask_of(), axes=[1, 2]))
    mixed = Node("transpose", Node("matmul", odds, split(2, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return Node("reshape", mixed, shape=[0, 0, heads * depth])


def nodes():
    for masking, depth in (by_position, 4), (blind, 33), (zeroed, 64), (selected, 160):
        yield attention(masking, depth)
    for width in 5, 384, 4099:  # a work-item, a team and a group for each row
        total = Node("add", data(F, 3, width), data(F, 3, width, salt=1))
        yield Node("layer_norm", total, stored(F, width), stored(F, width, salt=1))


def answers(sheet, folder, device, env=None):
    with Server(sheet.write(folder, device), "--no-tune", env=env) as server:
        client = server.connect()
        found = [client.infer(sheet.inputs(request)) for request in REQUESTS]
    accelerators.assert_no_fault(server)
    return found


@pytest.mark.once
def test_large_work_groups_agree_with_the_cpu(driver, opencl, tmp_path):
    sheet = Sheet([Case("", F, node, CLOSE) for node in nodes()], private=True)
    driver.behave("gpu")
    got, want = answers(sheet, tmp_path, opencl, driver.env), answers(sheet, tmp_path, "cpu")
    for request, ours, theirs in zip(REQUESTS, got, want, strict=True):
        assert not sheet.differences(ours, theirs), request
    calls = driver.calls()
    assert calls["attention"] and calls["layer_norm"] and not calls["softmax"]
    assert set(calls["launch"]) == {256}


@pytest.mark.once
def test_short_texts_can_fill_a_batch(driver, opencl, tmp_path):
    tokenizer = tiny_bert(tmp_path / "model") / "tokenizer.json"
    (tmp_path / "p.yaml").write_text(f"""
        inputs: {{text: {{dtype: string, shape: [rows]}}}}
        nodes:
          split: {{op: tokenize, input: text, tokenizer: "{tokenizer}"}}
          y: {{op: identity, input: split.input_ids, group: there}}
        outputs: {{y: y}}
        groups: {{there: {{device: "{opencl}"}}}}
    """)
    driver.behave("gpu")
    batch = accelerators.explain(tmp_path / "p.yaml", env=driver.env)["stages"][-1]["batch"]
    assert (batch["max_rows"], batch["max_tokens"]) == (512, 8192)
