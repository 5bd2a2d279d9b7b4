"""Generates text with a Llama or Qwen2 model, in a C++ program that has only NineToothed's kernels.

The first run converts the weights and builds the program. Later runs find both in --folder.
"""

import argparse
import fcntl
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rich.console import Console

# The example's own folder stays as it is.
sys.dont_write_bytecode = True

from convert import (  # noqa: E402
    Checkpoint,
    Config,
    ModelError,
    convert,
    is_packed,
    read_config,
    weight_files,
)

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ninetoothed-llm"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default=MODEL, help="a folder, or a name on Hugging Face (default: %(default)s)")
    prompt = parser.add_mutually_exclusive_group(required=True).add_argument
    prompt("--prompt", metavar="TEXT", help="the text to continue")
    prompt("--tokens", metavar="ID", type=int, nargs="+", help="the same, with no tokenizer")
    add("--chat", action="store_true", help="answer the prompt; needs transformers")
    add("--max-tokens", metavar="N", type=int, default=128, help="default: %(default)s")
    add("--weights", choices=("bf16", "q8_0", "q4_0"), default="bf16")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--temperature", metavar="T", type=float, default=0, help="the default, 0, is greedy")
    add("--top-k", metavar="K", type=int, default=0, help="the default, 0, keeps all words")
    add("--top-p", metavar="P", type=float, default=1, help="the default, 1, keeps all words")
    add("--seed", type=int, default=0)
    add("--json", action="store_true", help="end with the new tokens and the speeds, as JSON")
    add("--folder", type=Path, default=FOLDER, help="for all that is made (default: %(default)s)")
    options = parser.parse_args(arguments)
    for name, least in (
        ("max_tokens", 1),
        ("temperature", 0),
        ("top_k", 0),
        ("top_p", 0),
        ("seed", 0),
    ):
        if not least <= getattr(options, name) < 2**31:
            parser.error(f"--{name.replace('_', '-')} must be at least {least}, and under 2^31")
    if options.chat and options.tokens:
        parser.error("--chat needs --prompt")
    return options


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name).resolve()
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        # The weights may be large, so an unsupported model is refused before they are fetched.
        read_config(Path(hf_hub_download(name, "config.json")).parent)
        return Path(
            snapshot_download(name, allow_patterns=["*.json", "*.jinja", "model*.safetensors"])
        )
    except (OSError, ValueError) as error:
        raise ModelError(f"{name} is no folder, and could not be downloaded: {error}") from None


def load_tokenizer(model: Path):
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_str((model / "tokenizer.json").read_text("utf-8-sig"))
        # Version 1 of tokenizers needs this step, but transformers installs an earlier one.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # It raises nothing more exact.
        raise ModelError(
            f"{model / 'tokenizer.json'} cannot be read ({error}): use --tokens"
        ) from None


def start_decoding(tokenizer, prompt: list[int]) -> Callable[[int], str]:
    """A token may hold part of a character, so the result keeps some back until it is whole."""
    if hasattr(tokenizer, "decode_stream"):
        step = tokenizer.decode_stream(prompt, skip_special_tokens=True).step
    else:
        from tokenizers.decoders import DecodeStream

        step = partial(DecodeStream(prompt, skip_special_tokens=True).step, tokenizer)
    return lambda token: step(token) or ""


def as_chat(model: Path, text: str) -> str:
    from transformers import AutoTokenizer

    tokenizer, messages = AutoTokenizer.from_pretrained(model), [{"role": "user", "content": text}]
    if not tokenizer.chat_template:
        raise ModelError("this model has no chat template: leave out --chat")
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)


def count_new_tokens(prompt: list[int], config: Config, options: argparse.Namespace) -> int:
    words, context = config.sizes["words"], config.context
    if not prompt:
        raise ModelError("the prompt is empty")
    for token in prompt:
        if not 0 <= token < words:
            raise ModelError(f"token {token} is out of range: this model has 0 to {words - 1}")
    # The last new token never goes into the model.
    room = context - len(prompt) + 1
    if room < 1:
        raise ModelError(f"the prompt has {len(prompt)} tokens, past the context of {context}")
    if options.tokens and room < options.max_tokens:
        raise ModelError(f"--max-tokens goes past the context of {context}: at most {room} fit")
    return min(room, options.max_tokens)


def digest(*things: object) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:16]


def build(config: Config, format: str, device: str, folder: Path) -> Path:
    model = {"format": None if format == "bf16" else format, "packed": is_packed(format, device)}
    fields = ";".join(f"{key}={value}" for key, value in (model | config.sizes).items())
    # The code suits only this machine's processor and GPU.
    machine = platform.node(), os.environ.get("NINETOOTHED_CPU_LEVEL"), sys.executable
    binary = folder / f"build-{device}-{format}-{digest(fields, machine, HERE)}"
    # pip puts cmake and ninja beside Python, even if its environment is not activated.
    path = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
    if not shutil.which("cmake", path=path):
        raise ModelError(f"CMake was not found: pip install -r {HERE / 'requirements.txt'}")
    commands = [["cmake", "--build", binary, "--parallel", str(len(os.sched_getaffinity(0)))]]
    console = Console(stderr=True, markup=False, highlight=False)
    if not (binary / "llm").exists():
        console.print(f"Building in {binary}", soft_wrap=True)
        package = subprocess.check_output(
            [sys.executable, "-m", "ninetoothed", "cmake-dir"], text=True
        )
        settings = {
            "MODEL": fields,
            "DEVICE": device,
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_CUDA_ARCHITECTURES": os.environ.get(
                "CUDAARCHS", "native" if device == "cuda" else "90"
            ),
            "NineToothed_DIR": package.strip(),
            "NineToothed_PYTHON": sys.executable,
        }
        commands.insert(
            0, ["cmake", "-S", HERE, "-B", binary, *(f"-D{x}={settings[x]}" for x in settings)]
        )

    environment = {**os.environ, "PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    for command in commands:
        log = []
        with (
            console.status("Building") as status,
            subprocess.Popen(command, env=environment, **pipes) as cmake,
        ):
            for line in cmake.stdout:
                log.append(line)
                status.update(line.strip()[: console.width - 4])
        if cmake.returncode:
            raise ModelError("the build failed:\n" + "".join(log[-40:]))
    return binary / "llm"


def prepare(
    model: Path, config: Config, format: str, device: str, folder: Path
) -> tuple[Path, Path]:
    """The program and its weights. Each is made only if it is missing or out of date."""
    files = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in weight_files(model)]
    name = digest(files, config, (HERE / "convert.py").read_bytes())
    weights = folder / f"weights-{device}-{format}-{name}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (weights / "index.txt").exists():
            convert(Checkpoint(model), config, format, device, weights)
        return build(config, format, device, folder), weights


def run(options: argparse.Namespace) -> int:
    model = find_model(options.model)
    config = read_config(model)
    prompt, stops, show = options.tokens, [], "{} ".format
    if options.prompt is not None:
        tokenizer, stops = load_tokenizer(model), config.stop_tokens
        text = as_chat(model, options.prompt) if options.chat else options.prompt
        prompt = tokenizer.encode(text, add_special_tokens=not options.chat).ids
        show = start_decoding(tokenizer, prompt)

    count = count_new_tokens(prompt, config, options)
    program, weights = prepare(
        model, config, options.weights, options.device, options.folder.resolve()
    )
    sampling = options.temperature, options.top_p, options.top_k, options.seed
    command = map(str, (program, weights, options.device, count, *sampling, *stops))
    tokens = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as llm:
        with llm.stdin:
            print(*prompt, file=llm.stdin)
        print("" if options.chat else options.prompt or "", end="", flush=True)
        for line in llm.stdout:
            if line.strip().isdigit():
                tokens.append(int(line))
                print(show(tokens[-1]), end="", flush=True)
    if llm.returncode < 0:
        raise ModelError(f"{program} was ended by signal {-llm.returncode}")
    if llm.returncode:
        return llm.returncode

    prefill, decode = map(float, line.split())
    print(flush=True)
    if options.json:
        speeds = {"prefill_tokens_per_second": prefill, "decode_tokens_per_second": decode}
        print(json.dumps({"tokens": tokens, **speeds}))
    else:
        print(
            f"Tokens a second: {prefill:.0f} in the prompt, {decode:.1f} after it", file=sys.stderr
        )
    return 0


def main(arguments: list[str] | None = None) -> int | str:
    try:
        return run(parse(arguments))
    except (ModelError, OSError) as error:
        return f"error: {error}"
    except ModuleNotFoundError as error:
        return f"error: this needs a package: pip install {error.name}"
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
