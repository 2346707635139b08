"""JAX's own samplers, and the marks that replacements leave in a program."""

import jax
from jax.extend.core import jaxprs_in_params

from keyrng._src.acceleration.marks import read_mark
from keyrng._src.acceleration.patching import Reason
from keyrng._src.acceleration.patching.libraries.jax_random import SAMPLERS
from keyrng._src.acceleration.patching.replacement import replacement_for

ORIGINALS = {name: getattr(jax.random, name) for name in SAMPLERS}


def fresh_replacement(patch, original):
    return replacement_for(patch, original, jax.random, lambda: True)


def marks_in(jaxpr):
    """Each label with its reason, or None where keyrng draws. Only the outermost count."""
    marks = set()
    for equation in jaxpr.eqns:
        scopes = (read_mark(scope.name) for scope in equation.source_info.name_stack.stack)
        found = next(filter(None, scopes), None)
        if found and found[1]:
            marks.add((found[0], Reason[found[1]]))
            continue
        inner = {mark for each in jaxprs_in_params(equation.params) for mark in marks_in(each)}
        reasons = {reason for _, reason in inner if reason} or {None}
        marks |= {(found[0], reason) for reason in reasons} if found else inner
    return marks


def marks_of(function, *arguments):
    return marks_in(jax.make_jaxpr(lambda *own: function(*own))(*arguments))


def reasons_of(function, *arguments):
    """Why originals serve the calls that the function makes."""
    return [reason for _, reason in marks_of(function, *arguments) if reason]
