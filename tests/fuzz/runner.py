"""Compiles programs, forces each of their variants, and compares what they store."""

import collections
import contextlib
import functools
import linecache
import random
import warnings
from dataclasses import dataclass, field

import ninetoothed
from fuzz.layouts import Placed, layouts_for
from support import variants

PUBLIC_CALL = "the public call"

_LAYOUTS_FOR_EACH_CALL = 2


@dataclass(frozen=True)
class Failure:
    kind: str
    """One of "wrong", "refused", "dropped" and "crashed"."""
    variant: str | None
    message: str


@dataclass
class Outcome:
    seed: int
    kind: str = "unknown"
    failure: Failure | None = None
    variants: collections.Counter = field(default_factory=collections.Counter)
    """Counts each variant's name with what became of it: "ran", "unreached" or "dropped"."""
    compiled: int = 0
    calls: int = 0
    was_rightly_refused: bool = False


def check(cases, device="cpu", choose=None, announce=lambda position: None):
    """Yield an outcome for each pair of a program and its results.

    `choose` picks from a program's variants. `announce` hears which case is being worked on.
    """
    trials = []
    for position, (program, results) in enumerate(cases):
        announce(position)
        trials.append(trial := _Trial(program, results, device))
        with trial.catching():
            trial.prepare(choose)
    announce(None)
    texts = list(dict.fromkeys(x for trial in trials for x in trial.texts.values()))
    addresses = dict(zip(texts, variants.compile_together(texts), strict=True)) if texts else {}
    for position, trial in enumerate(trials):
        announce(position)
        with trial.catching():
            trial.run(addresses)
            if choose is None:
                trial.require_a_call()
        yield trial.outcome


def name_of(variant):
    return variant.name if variant.name == PUBLIC_CALL else f"{variant.target} {variant.name}"


class _PublicCall:
    """The kernel as `make` gives it, which chooses its scalars' types and its variant itself."""

    name, kernels, may_be_dropped = PUBLIC_CALL, (), False

    def __init__(self, *definition):
        self._kernel = ninetoothed.make(*definition)

    def call(self, *arguments):
        self._kernel(*arguments)
        return True


class _Trial:
    def __init__(self, program, results, device):
        self._program, self._results, self._device = program, results, device
        self._variants, self._current = [], None
        self.texts = {}
        self.outcome = Outcome(program.seed, program.kind)
        self._placed = functools.cache(self._place)

    @contextlib.contextmanager
    def catching(self):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", getattr(ninetoothed, "KernelWarning", UserWarning))
                yield
        except Exception as error:
            is_refusal = isinstance(error, ValueError)
            if is_refusal and "may refuse" in self._program.tags:
                self.outcome.was_rightly_refused = True
            else:
                self._fail(
                    "refused" if is_refusal else "crashed", f"{type(error).__name__}: {error}"
                )
            self._variants, self.texts = [], {}

    def prepare(self, choose):
        program = self._program
        module = _load(program)
        definition = [module[x] for x in ("arrangement", "application", "tensors")]
        kernel, public = variants.read_kernel(*definition), _PublicCall(*definition)
        # Globals are read when a kernel is made, so this must change nothing.
        if "mended" in program.tags:
            module.update(SCALE=-77, WEIGHTS=(9, 9, 9, 9))

        dtypes = [x.dtype for x in program.parameters]
        values = [program.calls[0][x.name] for x in program.parameters]
        constants = {at: value for at, value in enumerate(values) if dtypes[at] is None}
        every = variants.forced_variants(kernel, dtypes, constants, self._device, program.on_demand)
        every += [public] * program.is_called_publicly
        for variant in choose(program, every) if choose else every:
            self._current = variant
            with self._dropping(variant):
                for key in variant.kernels if self._device == "cpu" else ():
                    if key not in self.texts:
                        self.texts[key] = variant.translate(key)
                        self.outcome.compiled += 1
                self._variants.append(variant)

    def run(self, addresses):
        pairs = zip(self._program.calls, self._results, strict=True)
        layouts = [layouts_for(self._program, *pair) for pair in pairs] if self._variants else []
        for variant in self._variants:
            self._current = variant
            variant.addresses = {key: addresses[text] for key, text in self.texts.items()}
            with self._dropping(variant):
                calls = sum(self._run_call(variant, *x) for x in enumerate(layouts))
                self.outcome.calls += calls
                self.outcome.variants[name_of(variant), "ran" if calls else "unreached"] += 1
            if self.outcome.failure and self.outcome.failure.kind == "wrong":
                return

    def require_a_call(self):
        if self._variants and not self.outcome.calls:
            raise RuntimeError("the guards of every variant refused every call")

    @contextlib.contextmanager
    def _dropping(self, variant):
        """A build leaves out an optional variant that does not compile."""
        try:
            yield
        except ValueError as error:
            if not variant.may_be_dropped:
                raise
            self.outcome.variants[name_of(variant), "dropped"] += 1
            # No other variant takes the calls that this one is for.
            if variant.name == "huge":
                self._fail("dropped", str(error))

    def _run_call(self, variant, number, layouts):
        """Make the call in the first few layouts that the guards take, and count them."""
        draws = random.Random(f"{self._program.seed} {name_of(variant)} {number}")
        layouts = [{}] if variant.name == PUBLIC_CALL else draws.sample(layouts, len(layouts))
        call, count = self._program.calls[number], 0
        for layout in layouts:
            arrays = {x: self._placed(number, x, layout.get(x, "")) for x in self._results[number]}
            names = [x.name for x in self._program.parameters]
            if not variant.call(*(arrays[x].array if x in arrays else call[x] for x in names)):
                continue
            count += 1
            for name, placed in arrays.items():
                if difference := placed.difference():
                    given = (f"{x}={call[x].shape if x in arrays else call[x]}" for x in names)
                    self._fail(
                        "wrong", f"{name}{difference}, for {', '.join(given)} {layout or ''}"
                    )
                placed.reset()
            if count == _LAYOUTS_FOR_EACH_CALL:
                break
        return count

    def _place(self, number, name, style):
        values, result = self._program.calls[number][name], self._results[number][name]
        return Placed(values, result, style, self._device)

    def _fail(self, kind, message):
        failure = self.outcome.failure
        if failure is None or (failure.kind == "dropped" and kind != "dropped"):
            self.outcome.failure = Failure(kind, self._current and name_of(self._current), message)


def _load(program):
    """Import the program from the line cache, as a notebook does with a cell."""
    text = program.module()
    path = f"<program {program.seed}, {hash(text) % 2**32:08x}>"
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    module = {"__name__": "program"}
    exec(compile(text, path, "exec"), module)
    return module
