"""How a class or a function can be called, wherever its arguments are declared."""

import inspect
from inspect import Parameter


def arguments_of(target):
    """An argument that a class passes on through **kwargs counts as its own."""
    first, *inherited = _signatures(target)
    named = {}
    for parameters in (first, *inherited):
        for one in parameters:
            if one.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                named.setdefault(one.name, one)
    return {
        "positional": [one.name for one in first if one.kind is Parameter.POSITIONAL_OR_KEYWORD],
        "named": list(named),
        "required": [name for name, one in named.items() if one.default is Parameter.empty],
    }


def _signatures(target):
    functions = [target] if callable(target) else [lambda: None]
    if inspect.isclass(target):
        functions = [vars(base)["__init__"] for base in target.__mro__ if "__init__" in vars(base)]
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        yield [one for one in parameters if one.name != "self"]
        if not any(one.kind is Parameter.VAR_KEYWORD for one in parameters):
            return
