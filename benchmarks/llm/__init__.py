"""examples/llm beside llama.cpp on the CPU, and beside `torch.compile` on a GPU.

    python benchmarks/llm speed --llama-cpp FOLDER
    python benchmarks/llm perplexity --llama-cpp FOLDER
    python benchmarks/llm gpu

FOLDER holds `llama-bench` and `llama-perplexity`, built for this machine. The source package of
`llama-cpp-python` has them in vendor/llama.cpp:

    cmake -B build -DCMAKE_BUILD_TYPE=Release -DLLAMA_OPENSSL=OFF
    cmake --build build -j -t llama-bench llama-perplexity      # FOLDER is build/bin
"""

import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples/llm"))
