"""The cases in which the original serves a call. docs/accelerate.md lists the same ones."""

import enum


class Reason(enum.Enum):
    """Why keyrng leaves a call to JAX or a library, and what the user could change."""

    OTHER_GENERATOR = "the key is of another generator", "use a ThreeFry or keyrng Philox key"
    PALLAS = "the draw is inside a Pallas kernel", "call keyrng in the kernel"
    APPROXIMATE = 'method="approximate" does not jump as its parameter moves', "leave it out"
    LONGER_TAILS = "JAX's high modes reach further into the tail", 'pass mode="low"'
    INDEFINITE = "JAX's eigh and svd also take an indefinite matrix", 'pass method="cholesky"'
    ARGUMENT_FORM = "an argument has a form that jit does not take", "pass an array"
    DTYPE = "keyrng lacks this dtype", "pass real parameters, and convert the result yourself"
    SHAPE = "a parameter does not broadcast to the shape", "pass the result's whole shape"
    OPTION = "keyrng lacks this option of the library's", "use another, if the model allows"
    OVERRIDE = "the object overrides code that keyrng skips", "use the library's own class"
    LATER_ARGUMENT = "an argument came with a later JAX", "upgrade keyrng"
    MOVED = "a later version has moved a name that keyrng needs", "upgrade keyrng"

    def __init__(self, cause: str, advice: str) -> None:
        self.cause, self.advice = cause, advice


class Fallback(Exception):
    """Hands a call to the original. No other error of keyrng's does, so a bug cannot hide."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.cause)
        self.reason = reason
