"""As little of Numba's compiler as turns one function into LLVM text.

Numba's own pipeline also optimises each function, makes machine code of it, and does both again in
every caller. A kernel needs those once, for the whole program.
"""

import dis
from typing import Any

from numba.core import compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    typed_passes.NopythonTypeInference,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class Module:
    """Stands in for a library of Numba's, and only keeps a function's text and what it calls.

    A function that loops is never inlined: LLVM would vectorise each copy anew, which doubles its
    time on the solver and saves only a call.
    """

    recorded_timings = None

    def __init__(self, function: Any) -> None:
        self._loops = any("BACKWARD" in step.opname for step in dis.get_instructions(function))
        self.text = ""
        self.callees: dict[Any, None] = {}  # in order, so that every build links alike
        self._reload_init: set[Any] = set()

    def create_ir_module(self, name: str) -> Any:
        return cpu_target.target_context.create_module(name)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if self._loops and not function.is_declaration:
                function.attributes.add("noinline")
        self.text = str(module)

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:
            self.callees |= {library: None} | getattr(library, "callees", {})

    def get_llvm_str(self) -> str:
        return self.text


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


def translated(function: Any, kinds: tuple[Any, ...], reorders: bool) -> Any:
    """Numba's result for a function on these types. Its `library` is a `Module`."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt = False  # then a kernel cannot allocate, so its code stands alone and can be cached
    flags.boundscheck = False
    flags.error_model = "numpy"
    flags.fastmath = {"reassoc", "contract", "nsz"} if reorders else False
    contexts = cpu_target.typing_context, cpu_target.target_context
    module = Module(function)
    return compiler.compile_extra(*contexts, function, kinds, None, flags, {}, module, _Pipeline)
