"""Prints what `tokenizers` makes of some texts, for each of some tokenizers.

Arguments: a JSON file of texts, then folders that hold a tokenizer.json. If a folder has
none, a small tokenizer is trained into it, with the settings that the folder's name picks.
"""

import json
import sys
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    processors,
    trainers,
)
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CASED = r"\p{Lu}?\p{Ll}+|\p{N}{1,2}|^\s+|[一-龥]+$"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def configure(tok: Tokenizer, style: str) -> None:
    as_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    if style == "llama3":
        tok.pre_tokenizer = pre.Sequence([pre.Split(Regex(WORDS % "{1,3}"), "isolated"), as_bytes])
        bos = processors.TemplateProcessing(single=f"{SPECIAL[1]} $A", special_tokens=[(SPECIAL[1], 1)])
        tok.post_processor = processors.Sequence([processors.ByteLevel(), bos])
    elif style == "qwen2":
        tok.normalizer = norm.NFC()
        tok.pre_tokenizer = pre.Sequence([pre.Split(Regex(WORDS % ""), "isolated"), as_bytes])
        tok.post_processor = processors.ByteLevel()
    elif style == "flags":
        tok.normalizer = norm.Sequence([norm.NFKC(), norm.Lowercase()])
        tok.pre_tokenizer = pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True)])
        tok.post_processor = processors.RobertaProcessing((SPECIAL[2], 2), (SPECIAL[1], 1))
    elif style == "unknown":
        tok.normalizer = norm.Sequence([norm.NFD(), norm.Strip()])
        tok.pre_tokenizer = pre.Sequence([pre.Punctuation(), pre.Split(" ", "merged_with_next"), as_bytes])
    else:
        behavior, _, invert = style.partition("-")
        tok.pre_tokenizer = pre.Sequence([pre.Split(Regex(CASED), behavior, bool(invert)), as_bytes])


def train_letters(style: str, texts: list[str]) -> str:
    """Returns a BPE in one of the forms that SentencePiece's models are converted to."""
    tok = Tokenizer(models.BPE(unk_token=SPECIAL[0], fuse_unk=style != "metaspace", byte_fallback=style != "metaspace"))
    tok.pre_tokenizer = pre.Metaspace(split=style != "gemma")  # Gemma's tokens may span words
    trainer = trainers.BpeTrainer(vocab_size=1200, special_tokens=SPECIAL, limit_alphabet=100, show_progress=False)
    tok.train_from_iterator(texts[:300], trainer)
    spaces = norm.Replace(" ", "▁")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tok.decoder = decoders.Sequence(steps if style == "gemma" else [*steps, decoders.Strip(" ", 1, 0)])
    if style == "llama2":
        tok.normalizer, tok.pre_tokenizer = norm.Sequence([norm.Prepend("▁"), spaces]), None
        tok.post_processor = processors.TemplateProcessing(single=f"{SPECIAL[1]} $A", special_tokens=[(SPECIAL[1], 1)])
    elif style == "gemma":
        tok.normalizer, tok.pre_tokenizer = spaces, pre.Split(" ", "merged_with_previous")
        tok.add_tokens([AddedToken("▁▁", normalized=False), AddedToken("\n\n", normalized=False)])
    elif style == "metaspace":
        tok.decoder = decoders.Metaspace()
    else:
        tok.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    description = json.loads(tok.to_str())
    vocab = description["model"]["vocab"]
    for byte in range(0xE0 if style == "few-bytes" else 0x100):
        vocab.setdefault(f"<0x{byte:02X}>", len(vocab))
    return json.dumps(description)


def train_pieces(style: str, texts: list[str]) -> str:
    tok = Tokenizer(models.WordPiece(unk_token=SPECIAL[0], max_input_chars_per_word=20))
    tok.normalizer = norm.BertNormalizer(lowercase=style == "bert")
    tok.pre_tokenizer = pre.BertPreTokenizer()
    tok.decoder = decoders.WordPiece()
    tok.post_processor = processors.BertProcessing((SPECIAL[2], 2), (SPECIAL[1], 1))
    tok.train_from_iterator(
        texts[:300], trainers.WordPieceTrainer(vocab_size=900, special_tokens=SPECIAL, show_progress=False)
    )
    return tok.to_str()


def train(style: str, texts: list[str]) -> str:
    if style in ("llama2", "mistral", "gemma", "metaspace", "few-bytes"):
        return train_letters(style, texts)
    if style.startswith("bert"):
        return train_pieces(style, texts)
    unknown = style == "unknown"
    tok = Tokenizer(
        models.BPE(
            ignore_merges=style == "llama3",
            unk_token=SPECIAL[0] if unknown else None,
            fuse_unk=unknown,
        )
    )
    tok.decoder = decoders.ByteLevel()
    configure(tok, style)
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        special_tokens=SPECIAL,
        initial_alphabet=[] if unknown else pre.ByteLevel.alphabet(),
        show_progress=False,
    )
    tok.train_from_iterator(texts[: 10 if unknown else 300], trainer)
    if style == "flags":
        tok.add_tokens(
            [
                AddedToken("<mask>", lstrip=True, normalized=False),
                AddedToken("<sep>", rstrip=True, normalized=False),
                AddedToken("ing", single_word=True),
                AddedToken("Hello World"),
                AddedToken("<|im", normalized=False),
            ]
        )
    description = json.loads(tok.to_str())
    if style == "llama3":  # without some merges, only ignore_merges reaches their tokens
        description["model"]["merges"] = description["model"]["merges"][:-400]
    if style == "qwen2":
        description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    return json.dumps(description)


def main() -> None:
    texts = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    results = []
    for folder in map(Path, sys.argv[2:]):
        if not (folder / "tokenizer.json").exists():
            (folder / "tokenizer.json").write_text(train(folder.name, texts), encoding="utf-8")
        tok = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tok.no_padding()
        tok.no_truncation()
        ids = [tok.encode(text).ids for text in texts]
        halves = [tok.decode(one[: len(one) // 2], skip_special_tokens=False) for one in ids]
        results.append({"ids": ids, "halves": halves})
    json.dump(results, sys.stdout)


main()
