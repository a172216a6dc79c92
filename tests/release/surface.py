"""Lists the public surface, a line for each name, argument, flag and route.

After adding to it, run: python tests/release/surface.py > tests/release/surface.txt
"""

import dataclasses
import inspect
import tempfile

import click

import ctxmode
import ctxmode.langchain
import ctxmode.llamaindex
from ctxmode.cli import main
from ctxmode.server.app import create_app
from ctxmode.server.proxy.upstream import Upstream

ADAPTERS = (
    ctxmode.langchain.CtxmodeMiddleware,
    ctxmode.langchain.CtxmodeRetriever,
    ctxmode.llamaindex.CtxmodeRetriever,
)


def arguments(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name not in ("self", "cls"):
            how = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"#{place}"
            yield f"{name} {parameter.name} {how}" + (
                "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            )


def python():
    for kind in (*(getattr(ctxmode, name) for name in ctxmode.__all__), *ADAPTERS):
        name = f"{kind.__module__}.{kind.__name__}" if kind in ADAPTERS else kind.__name__
        yield name
        if dataclasses.is_dataclass(kind):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
        # Callers get these from a Memory, and never construct them.
        constructed = kind not in (ctxmode.User, ctxmode.Knowledge) and not dataclasses.is_dataclass(kind)
        if kind is ctxmode.Mode or (constructed and getattr(kind.__init__, "__module__", "").startswith("ctxmode")):
            yield from arguments(f"{name}()", kind.__init__)
        for member, value in vars(kind).items():
            if not member.startswith("_") and isinstance(value, property):
                yield f"{name}.{member}"
            elif (
                not member.startswith("_")
                and inspect.isroutine(value)
                and "ctxmode" in str(getattr(value, "__module__", ""))
            ):
                yield from arguments(f"{name}.{member}()", getattr(kind, member))


def command_line(command=main, name="ctxmode"):
    yield name
    yield from (f"{name} {flag}" for parameter in command.params for flag in parameter.opts + parameter.secondary_opts)
    if isinstance(command, click.Group):
        for verb, inner in command.commands.items():
            yield from command_line(inner, f"{name} {verb}")


def routes():
    with tempfile.TemporaryDirectory() as folder, ctxmode.Memory(folder) as memory:
        schema = create_app(memory, upstream=Upstream("http://127.0.0.1/v1", None)).openapi()
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            yield from (
                f"{route} {parameter['name']}"
                for parameter in operation.get("parameters", ())
                if parameter["in"] != "path"
            )
    for name, shape in schema["components"]["schemas"].items():
        yield from (f"JSON {name}.{key}" for key in shape.get("properties", ()))


def surface():
    return sorted({*python(), *command_line(), *routes()})


if __name__ == "__main__":
    print("\n".join(surface()))
