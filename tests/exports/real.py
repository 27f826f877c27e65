"""usage: real.py ORG/NAME FOLDER [--export]

Writes what transformers makes of some model-written texts to FOLDER's expected.json, and with
--export makes that a model folder with an ONNX export. It needs the packages of requirements.txt.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import exporting
import torch
import transformers
from huggingface_hub import snapshot_download

TEXTS = [
    "What a wonderful, moving film.",
    "How many people live in Berlin?",
    "dull",
    "I waited two hours, and the soup was cold. " * 80,
    "Où est passée ma carte ?",
    "Где моя карта? 我的卡在哪里？ カードはどこですか 🙂",
]
PAIRS = [
    "The trains run every ten minutes.",
    "Berlin has about 3.7 million inhabitants.",
    "The opposite of lively or interesting.",
    "A complaint about a restaurant. " * 90,
    "Votre carte arrive demain.",
    "ستصل بطاقتك غدًا. आपका कार्ड कल आएगा।",
]


def sentence_settings(name: str) -> tuple[int, bool]:
    """The length, and whether to normalise, as the files of sentence-transformers have them."""
    folder = Path(snapshot_download(name, allow_patterns=["*.json"]))
    if not (folder / "modules.json").exists():
        return 512, True
    length = json.loads((folder / "sentence_bert_config.json").read_text())["max_seq_length"]
    return length, "Normalize" in (folder / "modules.json").read_text()


def answers(model: Any, tokenizer: Any, pairs: list[str] | None, unit: bool) -> dict[str, Any]:
    tokens = tokenizer(TEXTS, pairs, padding=True, truncation=True, return_tensors="pt")
    found = {
        "text": TEXTS,
        "text_pair": pairs,
        "tokens": {k: v.tolist() for k, v in tokens.items()},
    }
    with torch.no_grad():
        result = model(**tokens)
    if "logits" not in result:
        mask = tokens["attention_mask"][..., None]
        mean = (result.last_hidden_state * mask).sum(1) / mask.sum(1)
        return found | {
            "embedding": (torch.nn.functional.normalize(mean) if unit else mean).tolist()
        }
    rows: list[Any] = TEXTS
    if pairs:
        rows = [{"text": text, "text_pair": pair} for text, pair in zip(TEXTS, pairs, strict=True)]
    classify = transformers.pipeline("text-classification", model, tokenizer=tokenizer, device=-1)
    return found | {"ranked": classify(rows, top_k=None, truncation=True)}


def main(name: str, folder: Path, export: bool) -> None:
    warnings.simplefilter("ignore")
    classifies = (
        "SequenceClassification" in transformers.AutoConfig.from_pretrained(name).architectures[0]
    )
    kind = transformers.AutoModelForSequenceClassification if classifies else transformers.AutoModel
    torch.manual_seed(0)  # RoBERTa's pooler is not in its file, and so is drawn at random
    model = kind.from_pretrained(name)
    length, unit = sentence_settings(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, model_max_length=length)
    model.config.save_pretrained(folder)
    if export:
        tokenizer.save_pretrained(folder)
        (folder / "onnx").mkdir(exist_ok=True)
        exporting.export(model, folder / "onnx" / "model.onnx", "script", 17)
    # Written last, so that it marks a finished export.
    expected = [answers(model, tokenizer, pairs, unit) for pairs in (None, PAIRS)]
    (folder / "expected.json").write_text(json.dumps(expected), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), "--export" in sys.argv[3:])
