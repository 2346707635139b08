"""The table of bounds in docs/reproducibility.md, from the cases. Run it to print the table."""

import jax.numpy as jnp

import keyrng
from tests.samplers.contract import families


def table():
    names = {}
    for sampler in (each for family in families().values() for each in family):
        drift = sampler.drift if jnp.issubdtype(sampler.dtypes[0], jnp.floating) else "0"
        if sampler.module is keyrng and (drift != "0" or sampler.borderline):
            names.setdefault((drift, sampler.borderline), set()).add(f"`{sampler.name}`")
    rows = [
        f"| {', '.join(sorted(group))} | {'none' if drift == '0' else f'`{drift}`'} "
        f"| {round(borderline * 10**5) or 'none'} |"
        for (drift, borderline), group in names.items()
    ]
    head = ["| Sampler | Drift, in ε | Borderline draws in 100,000 |", "|---|---|--:|"]
    return "\n".join([*head, *sorted(rows)]) + "\n"


if __name__ == "__main__":
    print(table(), end="")
