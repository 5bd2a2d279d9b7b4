"""Compares random kernel bodies, in every variant, with an evaluator that runs them on NumPy."""

import argparse
import collections
import gc
import os
import random
import re
import sys
import textwrap

from fuzz import runner
from fuzz.generator import KINDS, generate
from fuzz.shrinker import failure_in, shrink, signature
from fuzz.workers import Death, run_in_batches
from support import variants

_BATCH = 25


def parse(arguments):
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=_seeds, default="0:100", metavar="A:B,C", help="ranges, or single seeds")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda needs CuPy")
    add("--jobs", type=int, default=1, metavar="N")
    add("--variants", type=int, metavar="N", help="force only N of each program's, at random")
    add(
        "--kinds", nargs="+", choices=KINDS, default=list(KINDS), help="changes each seed's program"
    )
    add("--without", nargs="+", choices=("new", "mended"), default=[], help="leave these forms out")
    add("--shrink", type=int, default=3, metavar="N", help="shrink this many failures (default: 3)")
    add("--show", action="store_true", help="only print the programs")
    return parser.parse_args(arguments)


def _seeds(text):
    parts = ([int(x) for x in part.split(":")] for part in text.split(","))
    return [seed for ends in parts for seed in (range(*ends) if len(ends) > 1 else ends)]


def main(arguments=None):
    options = parse(arguments)

    def case_of(seed):
        return generate(seed, options.without, options.kinds)

    def choose(program, every):
        count = min(options.variants, len(every))
        chosen = random.Random(program.seed).sample(every, count)
        return [x for x in every if x in chosen]

    def work(seeds, announce):
        cases, chooser = map(case_of, seeds), choose if options.variants else None
        for outcome in runner.check(cases, options.device, chooser, announce):
            yield outcome
            # After an error, a GPU's context refuses all later work.
            if options.device == "cuda" and outcome.failure and outcome.failure.kind == "crashed":
                return

    if options.show:
        for seed in options.seeds:
            print(f"# Seed {seed}\n{case_of(seed)[0].module()}")
        return 0

    # The arrays are small, and idle threads would only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    variants.import_triton()
    # A worker is short-lived, so it need not look for cycles.
    gc.disable()
    outcomes, failures = [], {}
    size = max(1, min(_BATCH, -(-len(options.seeds) // options.jobs)))
    for seed, result in run_in_batches(work, options.seeds, size, options.jobs, options.device):
        outcomes.append(runner.Outcome(seed) if isinstance(result, Death) else result)
        if failure := failure_in(result):
            failures[seed] = failure
            print(f"Seed {seed}: {_headline(failure).splitlines()[0]}", flush=True)
        if len(outcomes) % 100 == 0:
            print(
                f"{len(outcomes)} programs, {len(failures)} failed, {_seconds():.0f} s", flush=True
            )
    gc.enable()
    _summarise(outcomes, failures)

    for seed in _most_different(failures)[: options.shrink]:
        try:
            program = case_of(seed)[0]
        except Exception as error:
            print(f"\nSeed {seed}: the fuzzer itself failed, with {error!r}")
            continue
        program, failure = shrink(program, failures[seed], options.device)
        print(f"\nSeed {seed}, shrunk: {_headline(failure)}\n")
        print(textwrap.indent(program.module(), "    "), flush=True)
    return 1 if failures else 0


def _headline(failure):
    return f"{failure.kind} in {failure.variant or 'all variants'}: {failure.message}"


def _seconds():
    return sum(os.times()[:4])


def _most_different(failures):
    """The seeds, with the first of each sort of failure ahead of any second one."""
    seen, ranks = collections.Counter(), {}
    for seed, failure in sorted(failures.items()):
        seen[signature(failure)] += 1
        ranks[seed] = seen[signature(failure)]
    return sorted(ranks, key=ranks.get)


def _summarise(outcomes, failures):
    fates = collections.defaultdict(collections.Counter)
    for outcome in outcomes:
        for (name, fate), count in outcome.variants.items():
            family = re.sub(r", [a-z ]+ transposed", ", transposed", re.sub(r" of \d+", "", name))
            fates[family][fate] += count
    print(f"\n{'Variant':44}{'ran':>8}{'unreached':>11}{'dropped':>9}")
    for name, counts in sorted(fates.items()):
        print(f"{name:44}{counts['ran']:8}{counts['unreached']:11}{counts['dropped']:9}")

    kinds = collections.Counter(x.kind for x in outcomes)
    print(f"\n{len(outcomes)} programs: {', '.join(f'{n} {x}' for x, n in kinds.most_common())}")
    print(
        f"{sum(x['ran'] for x in fates.values())} variants ran, from "
        f"{sum(x.compiled for x in outcomes)} sources, in {sum(x.calls for x in outcomes)} calls"
    )
    print(f"{sum(x.was_rightly_refused for x in outcomes)} were refused, as they may be")
    print(f"{_seconds():.0f} s of processor time, {_seconds() / max(1, len(outcomes)):.2f} s each")
    print(f"{len(failures)} failed", ",".join(map(str, sorted(failures))), flush=True)


if __name__ == "__main__":
    sys.exit(main())
