"""examples/llm against transformers: tiny random models, and the real one if it can be fetched."""

import json
import os
import shutil
import subprocess
import sys

import gguf
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

from support.projects import ROOT
from support.shipping import THOROUGH

EXAMPLE = ROOT / "examples/llm"
REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS, CONTEXT = 301, 700

# Each further format or head size takes a build, so only the long run has them.
FORMATS = ["q8_0", "q4_0"] if THOROUGH else []

# The two share these, and so their compiled kernels.
SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 144,
    "intermediate_size": 200,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 24 if THOROUGH else 64,
    "max_position_embeddings": CONTEXT,
    "initializer_range": 0.12,
}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 5000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(
        **SIZES, attention_bias=True, mlp_bias=True, rope_parameters=dict(LLAMA_3)
    ),
    "qwen2": lambda: transformers.Qwen2Config(**SIZES, tie_word_embeddings=True),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("llm")


def tiny(architecture, folder):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[architecture]())
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += torch.randn_like(parameter) / 4
    if not (folder / architecture).exists():
        shard = "300KB" if architecture == "llama" else "1GB"
        model.bfloat16().save_pretrained(folder / architecture, max_shard_size=shard)
    return folder / architecture


def start(model, folder, *arguments):
    command = [sys.executable, EXAMPLE / "run.py", "--model", model, "--folder", folder, *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def generate(model, folder, *arguments):
    process = start(model, folder, "--json", *arguments)
    assert process.returncode == 0, process.stderr
    text, _, last = process.stdout.rstrip().rpartition("\n")
    result = json.loads(last)
    assert result["prefill_tokens_per_second"] > 0
    assert result["decode_tokens_per_second"] > 0
    return result["tokens"], text


def reference(path, format="bf16"):
    model = transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32)
    for matrix in (each for each in model.parameters() if each.ndim == 2 and format != "bf16"):
        kind, columns = gguf.GGMLQuantizationType[format.upper()], matrix.shape[1]
        padded = torch.nn.functional.pad(matrix.data, (0, -columns % 32)).numpy()
        matrix.data = torch.tensor(gguf.dequantize(gguf.quantize(padded, kind), kind)[:, :columns])
    return model


def logits_before(tokens, prompt, model):
    with torch.no_grad():
        return model(torch.tensor([prompt + tokens[:-1]])).logits[0, -len(tokens) :]


def assert_greedy(tokens, prompt, model):
    """Each token is the reference's best after the same tokens, or nearly ties with it."""
    logits = logits_before(tokens, prompt, model)
    gaps = logits.amax(1) - logits[range(len(tokens)), tokens]
    assert (gaps <= 0.08 * logits.std(1)).all(), gaps
    assert (gaps == 0).float().mean() >= 0.8


@pytest.mark.parametrize(
    ("architecture", "format"),
    [("llama", "bf16"), ("qwen2", "bf16"), *(("qwen2", each) for each in FORMATS)],
)
def test_greedy_tokens_match_transformers(device, architecture, format, folder):
    path, before = tiny(architecture, folder), sorted(EXAMPLE.iterdir())
    model = reference(path, format)
    # One crosses a page while it decodes. The other takes two pieces, and fills the context.
    for length in 110, CONTEXT - 39:
        prompt = torch.randint(WORDS, (length,)).tolist()
        options = "--device", device, "--weights", format, "--max-tokens", 40
        tokens, _ = generate(path, folder, *options, "--tokens", *prompt)
        assert len(tokens) == 40
        assert_greedy(tokens, prompt, model)
    assert sorted(EXAMPLE.iterdir()) == before


def test_sampling_follows_its_seed_and_keeps_to_the_top(device, folder):
    path = tiny("qwen2", folder)
    options = (
        "--device",
        device,
        "--tokens",
        5,
        "--max-tokens",
        60,
        "--temperature",
        9,
        "--top-k",
        3,
    )
    first, again, other = (generate(path, folder, *options, "--seed", x)[0] for x in (1, 1, 2))
    assert first == again != other
    logits = logits_before(first, [5], reference(path))
    ranks = (logits > logits[range(60), first][:, None]).sum(1)
    assert {0, 1, 2} <= set(ranks.tolist()) <= {0, 1, 2, 3, 4}


def test_the_real_model_continues_text_as_transformers_does(device, folder):
    try:
        path = snapshot_download(REAL, allow_patterns=["*.json", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"{REAL} cannot be downloaded: {error}")
    model, tokenizer = reference(path), transformers.AutoTokenizer.from_pretrained(path)
    for text in "The capital of France is", "def fibonacci(n):\n", "你好，世界。你好":  # noqa: RUF001
        options = "--device", device, "--prompt", text, "--max-tokens", 16
        tokens, shown = generate(REAL, folder, *options)
        prompt = tokenizer(text).input_ids
        assert_greedy(tokens, prompt, model)
        expected = tokenizer.decode(prompt + tokens, skip_special_tokens=True)
        assert shown.startswith(expected.rstrip("\ufffd")[:-1])


def assert_refused(process, message):
    assert process.returncode == 1
    assert message in process.stderr
    assert "Traceback" not in process.stderr


@pytest.mark.parametrize(
    ("arguments", "change", "message"),
    [
        ([WORDS], {}, "token 301 is out of range"),
        ([1] * (CONTEXT + 1), {}, "701 tokens, past the context of 700"),
        ([1, 2, "--max-tokens", CONTEXT], {}, "at most 699 fit"),
        ([1], {"model_type": "gemma"}, "model_type is 'gemma'"),
        ([1], {"rope_scaling": {"type": "yarn"}}, "rope_type is 'yarn'"),
        ([1], {"intermediate_size": 192}, "gate_proj.weight is (200, 144)"),
    ],
)
def test_mistakes_are_named(arguments, change, message, folder, tmp_path):
    path = shutil.copytree(tiny("qwen2", folder), tmp_path / "model")
    config = json.loads((path / "config.json").read_text())
    (path / "config.json").write_text(json.dumps(config | change))
    assert_refused(start(path, tmp_path, "--tokens", *arguments), message)


def test_a_config_from_a_windows_editor_is_read(folder, tmp_path):
    text = (tiny("qwen2", folder) / "config.json").read_text()
    (tmp_path / "config.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert_refused(start(tmp_path, tmp_path, "--tokens", WORDS), "this model has 0 to 300")


def test_truncated_weights_are_refused_before_and_after_conversion(folder, tmp_path):
    path = shutil.copytree(tiny("qwen2", folder), tmp_path / "model")
    before = set(folder.glob("weights-*"))
    generate(path, folder, "--tokens", 1, "--max-tokens", 2)
    (converted,) = set(folder.glob("weights-*")) - before
    for file in converted / "weights.bin", path / "model.safetensors":
        os.truncate(file, file.stat().st_size - 1)
        assert_refused(start(path, folder, "--tokens", 1), f"{file} is truncated")
