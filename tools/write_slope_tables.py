"""Write the asymptotic series of keyrng/_src/numerics/gamma_slope.py out for the kernels."""

import subprocess
from pathlib import Path

from keyrng._src.numerics.gamma_slope import LENGTHS, asymptotic_table

HEADER = Path(__file__).parent.parent / "csrc" / "laws" / "gamma_slope_tables.h"
NAMESPACE = "keyrng::KEYRNG_TARGET::gamma_slope"


def declaration(dtype: str, type_name: str, name: str, suffix: str) -> str:
    orders = LENGTHS[dtype].asymptotic
    digits = 9 if dtype == "float32" else 17
    rows = (
        ", ".join(f"{c:.{digits - 1}e}{suffix}" for c in row) for row in asymptotic_table(orders)
    )
    listed = ", ".join(f"{{{row}}}" for row in rows)
    return f"KEYRNG_TABLE {type_name} {name}[{orders}][{orders + 1}] = {{{listed}}};\n\n"


def main() -> None:
    HEADER.write_text(
        "// Written by tools/write_slope_tables.py. Row k holds the coefficients of a^-(k + 1), "
        "from the lowest power of log(x / a) up.\n"
        f'#pragma once\n\n#include "math/lanes.h"\n\nnamespace {NAMESPACE} {{\n\n'
        + declaration("float32", "float", "kSingleTable", "f")
        + declaration("float64", "double", "kDoubleTable", "")
        + f"}}  // namespace {NAMESPACE}\n"
    )
    subprocess.run(["clang-format", "-i", HEADER], check=True)


if __name__ == "__main__":
    main()
