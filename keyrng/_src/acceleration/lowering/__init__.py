"""keyrng's rules in JAX's table of CPU lowerings. They change how a program runs, and no draw."""

from keyrng._src.acceleration.lowering.draw_ahead import DRAWING_AHEAD
from keyrng._src.acceleration.lowering.same_values import SAME_VALUES
from keyrng._src.keys.jax_primitives import served_for_threefry


def switch(enabled: bool) -> None:
    """Use keyrng's rules, or the very ones that JAX had."""
    for rule in (*SAME_VALUES.values(), DRAWING_AHEAD):
        rule.switch(enabled)
    served_for_threefry.clear()
    served_for_threefry.update(name for name, rule in SAME_VALUES.items() if rule.is_on)
