import argparse
import os
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

import llm  # noqa: E402
from llm import cpu, gpu, ours  # noqa: E402

parser = argparse.ArgumentParser(
    description=llm.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
add = parser.add_argument
add("what", choices=("speed", "perplexity", "gpu"))
add("--llama-cpp", type=Path, metavar="FOLDER")
add("--weights", nargs="+", choices=cpu.FORMATS, default=cpu.FORMATS, help="on the CPU")
add("--threads", type=int, default=len(os.sched_getaffinity(0)))
add("--rounds", type=int, default=5)
add("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"), help="for perplexity")
add("--shapes", nargs="+", choices=gpu.SHAPES, default=list(gpu.SHAPES), help="on a GPU")
add("--folder", type=Path, default=ours.FOLDER, help="for all that is made")
options = parser.parse_args()
folder = options.folder.resolve()

if options.what == "gpu":
    gpu.compare(options.shapes, folder, options.rounds)
elif options.llama_cpp is None:
    parser.error("this needs --llama-cpp")
elif options.what == "speed":
    cpu.compare_speeds(options.llama_cpp, options.weights, folder, options.threads, options.rounds)
else:
    cpu.compare_perplexities(
        options.llama_cpp, options.weights, folder, options.threads, options.text
    )
