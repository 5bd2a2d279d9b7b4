"""How long `import ninetoothed` takes in a new process, beside `import numpy`."""

import os
import statistics
import subprocess
import sys

from harness import Report, Target

ROUNDS = 15
SCRIPT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def main():
    # Installed packages have bytecode, so a checkout must be allowed to write its own.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    samples = {"ninetoothed": [], "numpy": []}
    for _ in range(ROUNDS):
        for module, seconds in samples.items():
            command = [sys.executable, "-c", SCRIPT.format(module)]
            seconds.append(float(subprocess.check_output(command, env=environment)))
    ours, theirs = (1000 * statistics.median(seconds) for seconds in samples.values())
    report = Report("Importing", ["Ours, ms", "NumPy, ms", "Ratio"])
    report.add("import", [ours, theirs, ours / theirs], Target(at_most=1.5))
    report.show()


if __name__ == "__main__":
    main()
