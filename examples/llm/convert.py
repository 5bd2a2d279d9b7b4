"""Reads a Hugging Face folder, and writes its weights as the C++ program takes them.

`weights.bin` holds the arrays. The first line of `index.txt` has the format's version and the
model's sizes, and each further one an array's name, offset, dtype, rank and shape.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from rich.console import Console
from rich.progress import track

from ninetoothed.kernels import pack_weight

PAGE_SIZE = 128
# As `NineToothedDataType` numbers them.
DTYPES = {"uint8": 4, "bfloat16": 9, "float32": 10}


class ModelError(Exception):
    """Something that the user can put right."""


@dataclass(frozen=True)
class Config:
    sizes: dict
    """The fields of `Model` in operators.py, but for the first two."""
    layers: int
    context: int
    is_tied: bool
    rotary: dict
    stop_tokens: list[int]


def read_json(path: Path) -> dict:
    try:
        return dict(json.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"{path} cannot be read: {error}") from None


def read_config(folder: Path) -> Config:
    given = read_json(folder / "config.json")
    config = {key: value for key, value in given.items() if value is not None}
    # transformers 4 and 5 give the rotary settings in different places.
    rotary = {"rope_theta": 10000, **config}
    rotary |= config.get("rope_scaling") or config.get("rope_parameters") or {}
    for name, value, supported in (
        ("model_type", config.get("model_type"), ("llama", "qwen2")),
        ("hidden_act", config.get("hidden_act", "silu"), ("silu",)),
        (
            "rope_type",
            rotary.get("rope_type", rotary.get("type", "default")),
            ("default", "llama3"),
        ),
        ("partial_rotary_factor", rotary.get("partial_rotary_factor", 1), (1,)),
        ("use_sliding_window", config.get("use_sliding_window", False), (False,)),
        ("quantization_config", config.get("quantization_config"), (None,)),
        *(
            ("architectures", name, ("LlamaForCausalLM", "Qwen2ForCausalLM"))
            for name in config.get("architectures", ())
        ),
    ):
        if value not in supported:
            choices = " or ".join(map(repr, supported))
            raise ModelError(f"this model's {name} is {value!r}, but only {choices} is supported")

    generation = folder / "generation_config.json"
    stops = (read_json(generation) if generation.exists() else {}).get("eos_token_id")
    stops = config.get("eos_token_id", []) if stops is None else stops
    try:
        width, heads = config["hidden_size"], config["num_attention_heads"]
        sizes = {
            "words": config["vocab_size"],
            "width": width,
            "hidden": config["intermediate_size"],
            "heads": heads,
            "key_heads": config.get("num_key_value_heads", heads),
            "head_size": config.get("head_dim", width // heads),
            "page_size": PAGE_SIZE,
            "epsilon": float(config.get("rms_norm_eps", 1e-6)),
        }
        layers, context = config["num_hidden_layers"], config["max_position_embeddings"]
    except KeyError as error:
        raise ModelError(f"{folder / 'config.json'} has no {error}") from None
    is_tied = config.get("tie_word_embeddings", False)
    return Config(sizes, layers, context, is_tied, rotary, np.ravel(stops).tolist())


def weight_files(folder: Path) -> list[Path]:
    index, names = folder / "model.safetensors.index.json", {"model.safetensors"}
    if index.exists() and not (folder / "model.safetensors").exists():
        names = set(read_json(index).get("weight_map", {}).values())
    for name in names:
        if not (folder / name).exists():
            raise ModelError(
                f"{folder / name} is missing: the weights must be in safetensors files"
            )
    return [folder / name for name in sorted(names)]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        from safetensors import SafetensorError, safe_open

        self.files = {}
        for path in weight_files(folder):
            try:
                file = safe_open(path, "numpy")
            except (SafetensorError, OSError) as error:
                message = f"{path} is truncated or damaged, so download it again ({error})"
                raise ModelError(message) from None
            self.files |= dict.fromkeys(file.keys(), file)

    def read(self, name: str, *shape: int) -> np.ndarray:
        if name not in self.files:
            if name.endswith(".bias"):
                return np.zeros(shape, bfloat16)
            raise ModelError(f"the weights have no {name}")
        array = self.files[name].get_tensor(name)
        if array.shape != shape:
            raise ModelError(f"{name} is {array.shape}, but by config.json it would be {shape}")
        return array


def encode(matrix: np.ndarray, format: str) -> np.ndarray:
    if format == "bf16":
        return matrix.astype(bfloat16, copy=False)
    import gguf

    whole_blocks = np.pad(matrix.astype(np.float32), ((0, 0), (0, -matrix.shape[1] % 32)))
    return gguf.quantize(whole_blocks, gguf.GGMLQuantizationType[format.upper()])


def rotary_angles(config: Config) -> np.ndarray:
    rotary, head_size = config.rotary, config.sizes["head_size"]
    speeds = float(rotary["rope_theta"]) ** (-np.arange(0, head_size, 2) / head_size)
    if rotary.get("rope_type", rotary.get("type")) == "llama3":
        # Pairs that made few turns in the first training turn more slowly.
        turns = speeds * rotary["original_max_position_embeddings"] / (2 * np.pi)
        limits = rotary["low_freq_factor"], rotary["high_freq_factor"]
        speeds *= np.interp(turns, limits, (1 / rotary["factor"], 1))
    return np.outer(np.arange(config.context), speeds)


def is_packed(format: str, device: str) -> bool:
    return format != "bf16" and device == "cpu"


def convert(checkpoint: Checkpoint, config: Config, format: str, device: str, target: Path) -> None:
    read, sizes, packed = checkpoint.read, config.sizes, is_packed(format, device)
    words, width, hidden = sizes["words"], sizes["width"], sizes["hidden"]
    queries, keys = (sizes[each] * sizes["head_size"] for each in ("heads", "key_heads"))
    # Matrices that take the same input become one. Each has its columns, and the rows of its parts.
    projections = {
        "qkv": (width, {"self_attn.q": queries, "self_attn.k": keys, "self_attn.v": keys}),
        "out": (queries, {"self_attn.o": width}),
        "gate_up": (width, {"mlp.gate": hidden, "mlp.up": hidden}),
        "down": (hidden, {"mlp.down": width}),
    }
    gains = {"first_gain": "input_layernorm", "second_gain": "post_attention_layernorm"}

    target.mkdir(parents=True, exist_ok=True)
    index = {}
    with (target / "weights.bin").open("wb") as file:

        def write(name: str, array: np.ndarray) -> None:
            file.write(bytes(-file.tell() % 256))
            index[name] = file.tell(), DTYPES[array.dtype.name], array.ndim, *array.shape
            array.tofile(file)

        def write_weight(name: str, matrix: np.ndarray) -> None:
            write(name, pack_weight.reference(matrix, format=format) if packed else matrix)

        for i in track(range(config.layers), "Converting", console=Console(stderr=True)):
            layer = f"model.layers.{i}"
            for name, part in gains.items():
                write(f"{i}.{name}", read(f"{layer}.{part}.weight", width).astype(bfloat16))
            for name, (columns, parts) in projections.items():
                weights = [read(f"{layer}.{x}_proj.weight", parts[x], columns) for x in parts]
                biases = [read(f"{layer}.{x}_proj.bias", parts[x]).astype(bfloat16) for x in parts]
                write_weight(f"{i}.{name}", encode(np.concatenate(weights), format))
                write(f"{i}.{name}_bias", np.concatenate(biases))

        write("last_gain", read("model.norm.weight", width).astype(bfloat16))
        write("table", table := encode(read("model.embed_tokens.weight", words, width), format))
        if not config.is_tied:
            write_weight("output", encode(read("lm_head.weight", words, width), format))
        elif packed:
            write_weight("output", table)
        else:
            index["output"] = index["table"]
        angles = rotary_angles(config)
        write("cos", np.cos(angles).astype(np.float32))
        write("sin", np.sin(angles).astype(np.float32))
        first = 1, file.tell(), len(index), config.layers, width, words

    first += sizes["key_heads"], sizes["head_size"], PAGE_SIZE
    lines = first, *((name, *numbers) for name, numbers in index.items())
    (target / "index.part").write_text("".join(" ".join(map(str, x)) + "\n" for x in lines))
    # It appears last, and whole, and so says that the conversion is complete.
    (target / "index.part").replace(target / "index.txt")
