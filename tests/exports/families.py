"""Writes families.json: what transformers makes of tiny checkpoints with seeded weights.

    PYTHONPATH=tests build/exports-venv/bin/python tests/exports/families.py

The texts are model-written.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from checkpoints import seeded
from models import VOCABULARY, tiny_bert

# In this vocabulary, id 1, which RoBERTa takes for padding, is that of an unknown word.
TEXTS = ["hello world", "", "How do I pay 你 for a new card?", "the quick brown fox " * 30]
PAIRS = ["a dog", "cat", "", "money " * 9]
POSITIONS = 40
SIZES = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3}
BERT = SIZES | {"intermediate_size": 20, "type_vocab_size": 1, "layer_norm_eps": 0.05}
DISTILLED = {"dim": 12, "n_layers": 2, "n_heads": 3, "hidden_dim": 20}
CASES = {
    "DistilBertModel": DISTILLED | {"activation": "relu"},
    "DistilBertForSequenceClassification": DISTILLED,
    "RobertaForMaskedLM": BERT,
    "RobertaForSequenceClassification": BERT,
    "XLMRobertaModel": BERT | {"pad_token_id": 0, "type_vocab_size": 2},
    "XLMRobertaForSequenceClassification": BERT,
    "CamembertForSequenceClassification": BERT | {"hidden_act": "gelu_new"},
}


def record(name: str, settings: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    kind = getattr(transformers, name)
    settings = settings | {"vocab_size": len(VOCABULARY), "max_position_embeddings": POSITIONS}
    model = kind(kind.config_class(**settings)).eval()
    shapes = {key: list(value.shape) for key, value in model.named_parameters()}
    for key, array in seeded(shapes).items():
        model.get_parameter(key).data = torch.from_numpy(array)
    first = 0 if name.startswith("Distil") else model.config.pad_token_id + 1
    tokenizer.enable_truncation(POSITIONS - first)
    output, rows = "logits" if "Classification" in name else "embedding", []
    for text, pair in zip(TEXTS, PAIRS, strict=True):
        ids = torch.tensor([tokenizer.encode(text, pair).ids])
        if output == "logits":
            row = model(ids).logits
        else:
            row = torch.nn.functional.normalize(model.base_model(ids).last_hidden_state.mean(1))
        rows.append([round(number, 7) for number in row[0].tolist()])
    config = settings | {"architectures": [name], "model_type": model.config.model_type}
    return {"config": config, output: rows, "shapes": shapes}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = tiny_bert(folder, layers=0) / "tokenizer.json"
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
    cases = ",\n".join(json.dumps(record(*case, tokenizer)) for case in CASES.items())
    head = {"transformers": transformers.__version__, "text": TEXTS, "text_pair": PAIRS}
    text = f'{json.dumps(head)[:-1]}, "cases": [\n{cases}\n]}}\n'
    Path(__file__).with_suffix(".json").write_text(text)


if __name__ == "__main__":
    main()
