"""usage: real.py ORG/NAME FOLDER

Exports a model from the hub as a model folder, and writes what transformers makes of some
model-written texts to its expected.json. It needs the packages of requirements.txt.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import exporting
import torch
import transformers

TEXTS = [
    "What a wonderful, moving film.",
    "How many people live in Berlin?",
    "dull",
    "I waited two hours, and the soup was cold. " * 80,
    "Où est passée ma carte ?",
]
PAIRS = [
    "The trains run every ten minutes.",
    "Berlin has about 3.7 million inhabitants.",
    "The opposite of lively or interesting.",
    "A complaint about a restaurant. " * 90,
    "Votre carte arrive demain.",
]


def answers(model: Any, tokenizer: Any, pairs: list[str] | None) -> dict[str, Any]:
    tokens = tokenizer(TEXTS, pairs, padding=True, truncation=True, return_tensors="pt")
    found = {
        "text": TEXTS,
        "text_pair": pairs,
        "tokens": {k: v.tolist() for k, v in tokens.items()},
    }
    with torch.no_grad():
        result = model(**tokens)
    if "logits" not in result:
        summed = (result.last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        return found | {"embedding": torch.nn.functional.normalize(summed).tolist()}
    rows: list[Any] = TEXTS
    if pairs:
        rows = [{"text": text, "text_pair": pair} for text, pair in zip(TEXTS, pairs, strict=True)]
    classify = transformers.pipeline("text-classification", model, tokenizer=tokenizer, device=-1)
    return found | {"ranked": classify(rows, top_k=None, truncation=True)}


def main(name: str, folder: Path) -> None:
    warnings.simplefilter("ignore")
    classifies = (
        "SequenceClassification" in transformers.AutoConfig.from_pretrained(name).architectures[0]
    )
    kind = transformers.AutoModelForSequenceClassification if classifies else transformers.AutoModel
    torch.manual_seed(0)  # RoBERTa's pooler is not in its file, and so is drawn at random
    model = kind.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    model.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    exporting.export(model, folder / "onnx" / "model.onnx", "script", 17)
    # Written last, so that it marks a finished export.
    expected = [answers(model, tokenizer, pairs) for pairs in (None, PAIRS)]
    (folder / "expected.json").write_text(json.dumps(expected), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
