"""Looks for where keyrng loses, in each of the three ways in.

By default it goes through the shapes of small programs, which takes under 20 minutes. --samplers
goes through every sampler, size and setting. That takes hours, so choose cells with --only or
--sample.
"""

import random
import re
import sys
import time

import harness
import jax
import program_shapes
from harness import Case, Result
from program_shapes import Cell

import keyrng

DIRECT, PLAIN, SAMPLERS = MODES = ["import keyrng", "accelerate()", "samplers=True"]
LEAST_RATIO = 0.9


def prepared(cell: Cell, mode: str | None) -> harness.Work:
    """The cell's work in a mode. Eager work depends on the mode in force, so it switches first."""

    def switch() -> None:
        keyrng.accelerate(mode in (PLAIN, SAMPLERS), samplers=mode == SAMPLERS)

    switch()
    work = cell.prepare(keyrng if mode == DIRECT else jax.random)
    # A switch makes the next call compile, which the median leaves out.
    return (lambda: (switch(), work())) if cell.name.startswith("eager") else work


def measure(cell: Cell, modes: list[str]) -> Result:
    """JAX's time per step, and how many times as fast each mode is."""
    clock = time.process_time if cell.is_in_cpu_time else time.perf_counter
    peers = {mode: prepared(cell, mode) for mode in modes}
    case = Case(cell.name, prepared(cell, None), peers, units=cell.steps, clock=clock)
    targets = dict.fromkeys(modes, LEAST_RATIO)
    if jax.__version_info__ >= (0, 12):
        targets[SAMPLERS] = cell.target
    budget = 0.2 if cell.name.startswith("eager") else 0.002
    result = harness.measure(case, rounds=3, budget=budget)
    if any(1 / ratio < targets[mode] for mode, ratio in result.ratios.items()):
        # A short timing is noisy, so a miss is confirmed by a longer one.
        result = harness.measure(case, rounds=7, budget=max(budget, 0.005))
    ratios = {mode: 1 / ratio for mode, ratio in result.ratios.items()}
    return Result(result.name, result.seconds, ratios, targets)


def all_cells(by_sampler: bool) -> list[Cell]:
    if not by_sampler:
        return list(program_shapes.cells())
    # This needs the packages of the tests.
    import sampler_settings

    return list(sampler_settings.cells())


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 2)
    parser = harness.command_line(__doc__)
    parser.add_argument("--samplers", action="store_true", help="vary the sampler, not the program")
    parser.add_argument("--sample", type=int, metavar="N", help="time N of the cells, at random")
    parser.add_argument("--seed", type=int, default=0, help="which sample to take")
    parser.add_argument("--worst", type=int, metavar="N", help="print the worst N cells only")
    parser.add_argument("--modes", default="", metavar="REGEX", help="time the matching modes only")
    options = parser.parse_args()
    chosen = [cell for cell in all_cells(options.samplers) if re.search(options.only, cell.name)]
    modes = [mode for mode in MODES if re.search(options.modes, mode)]
    total = len(chosen)
    if options.sample is not None:
        chosen = random.Random(options.seed).sample(chosen, min(options.sample, total))
    results = []
    for number, cell in enumerate(chosen, 1):
        results.append(result := measure(cell, modes))
        ratios = " ".join(f"{ratio:.2f}" for ratio in result.ratios.values())
        print(f"{number} of {len(chosen)}: {cell.name}: {ratios}", file=sys.stderr, flush=True)
    results.sort(key=lambda result: min(result.ratios.values()))
    losses = sum(min(result.ratios.values()) < LEAST_RATIO for result in results)
    print(harness.describe_machine())
    print(f"{len(results)} of {total} cells, worst first; {losses} are under {LEAST_RATIO}x.\n")
    harness.print_table(results[: options.worst], modes, timed="jax.random")
    if options.plot:
        harness.plot(results[:40], modes[-1], options.plot)


if __name__ == "__main__":
    main()
