"""The default model beside llama.cpp. Both get the same numbers in every matrix."""

from __future__ import annotations

import json
import re
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import run
import torch
from convert import Checkpoint, encode, read_config, read_json
from harness import Report, Target

from llm.ours import Built, Operators

FORMATS = ("bf16", "q8_0", "q4_0")
PROMPT, NEW, CHUNKS = 512, 128, 4


def write_gguf(model: Path, format: str, path: Path) -> None:
    import gguf

    config = read_config(model)
    sizes, writer = config.sizes, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.layers)
    writer.add_context_length(config.context)
    writer.add_embedding_length(sizes["width"])
    writer.add_feed_forward_length(sizes["hidden"])
    writer.add_head_count(sizes["heads"])
    writer.add_head_count_kv(sizes["key_heads"])
    writer.add_layer_norm_rms_eps(sizes["epsilon"])
    writer.add_rope_freq_base(config.rotary["rope_theta"])
    vocabulary = read_json(model / "tokenizer.json")["model"]["vocab"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    gguf.SpecialVocab(model, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for name, file in Checkpoint(model).files.items():
        array, theirs = file.get_tensor(name), names.get_name(name, try_suffixes=(".weight",))
        if array.ndim == 1:
            writer.add_tensor(theirs, array.astype(np.float32))
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring features together.
            halves = array.reshape(-1, 2, sizes["head_size"] // 2, sizes["width"])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        kind = gguf.GGMLQuantizationType[format.upper()]
        writer.add_tensor(theirs, encode(array, format).view(np.uint8), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def prepare(format: str, folder: Path) -> tuple[Built, Path]:
    model = run.find_model(run.MODEL)
    config, theirs = read_config(model), folder / f"{model.name}-{format}.gguf"
    built = Built(config, "cpu", *run.prepare(model, config, format, "cpu", folder))
    if not theirs.exists():
        write_gguf(model, format, partial := theirs.with_suffix(".part"))
        partial.rename(theirs)
    return built, theirs


def their_speeds(tools: Path, model: Path, threads: int) -> list[float]:
    options = "-m", model, "-t", threads, "-p", PROMPT, "-n", NEW, "-r", 1, "-o", "json"
    output = subprocess.check_output([tools / "llama-bench", *map(str, options)])
    return [test["avg_ts"] for test in json.loads(output)]


def compare_speeds(
    tools: Path, formats: Sequence[str], folder: Path, threads: int, rounds: int
) -> None:
    """As llama-bench counts them: a prompt, and then new tokens from an empty cache."""
    report = Report(f"Tokens a second, on {threads} threads", ["Ours", "llama.cpp", "Ratio"])
    for format in formats:
        built, theirs = prepare(format, folder)
        samples = [
            (
                built.speeds(PROMPT, 1, threads)[0],
                built.speeds(1, NEW + 1, threads)[1],
                *their_speeds(tools, theirs, threads),
            )
            for _ in range(rounds)
        ]
        medians = list(map(statistics.median, zip(*samples, strict=True)))
        for i, (task, least) in enumerate((("prefill", 1.3), ("decoding", 1.4))):
            our, their = medians[i::2]
            report.add(f"{format}, {task}", [our, their, our / their], Target(at_least=least))
    report.show()


def perplexity(built: Built, tokens: list[int]) -> float:
    """As llama-perplexity counts it: over the second half of each chunk."""
    operators, losses = Operators(built, PROMPT), []
    for text in torch.tensor(tokens, dtype=torch.int32)[: CHUNKS * PROMPT].view(CHUNKS, PROMPT):
        x = operators.run_layers(text, text.new_zeros(1), PROMPT)
        logits = operators.predict(x[PROMPT // 2 : -1])
        losses.append(torch.nn.functional.cross_entropy(logits, text[PROMPT // 2 + 1 :].long()))
    return torch.stack(losses).mean().exp().item()


def compare_perplexities(
    tools: Path, formats: Sequence[str], folder: Path, threads: int, text: Path
) -> None:
    torch.set_num_threads(threads)
    tokens = run.load_tokenizer(run.find_model(run.MODEL)).encode(text.read_text()).ids
    if len(tokens) < CHUNKS * PROMPT:
        raise SystemExit(f"{text} has {len(tokens)} tokens, and needs {CHUNKS * PROMPT}")
    report = Report(f"Perplexity on {text}", ["Ours", "llama.cpp", "Difference, %"])
    for format in formats:
        built, theirs = prepare(format, folder)
        options = (
            "-m",
            theirs,
            "-t",
            threads,
            "-f",
            text,
            "-c",
            PROMPT,
            "-b",
            PROMPT,
            "--chunks",
            CHUNKS,
        )
        command = [tools / "llama-perplexity", "--no-escape", *map(str, options)]
        output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        our, their = perplexity(built, tokens), float(re.findall(r"PPL = ([\d.]+)", output)[-1])
        figures = f"{our:.3f}", f"{their:.3f}", 100 * (our / their - 1)
        report.add(format, figures, Target(at_least=-2, at_most=2))
    report.show()
