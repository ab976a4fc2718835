"""LLVM for this processor: text to object code, and object code to callable addresses."""

import functools
import os
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from thalweg.native import symbols
from thalweg.native.structs import Address

# LLVM's objects are not safe to share between threads, and a fork must not copy them mid-use.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def converts_halves(self) -> bool:
        """Whether it has instructions for float16. Without, LLVM calls on a library."""
        return self.is_arm or "+f16c" in self.features.split(",")

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx2" in features else 16


@functools.cache
def processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot ask on every system; the processor's name implies them
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def function_attributes() -> str:
    """What every generated function declares, so that its vectors fill whole registers."""
    bits = 8 * processor().vector_bytes
    return f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'


@functools.cache
def vector_routine(name: str, arity: int) -> str | None:
    """The C library's SIMD version of a float64 function, where it has one."""
    cpu = processor()
    try:
        llvm.load_library_permanently("libmvec.so.1")
    except RuntimeError:
        return None
    isa = {16: "b", 32: "d", 64: "e"}[cpu.vector_bytes] if cpu.is_x86 else "n"
    symbol = f"_ZGV{isa}N{cpu.vector_bytes // 8}{'v' * arity}_{name}"
    return symbol if llvm.address_of_symbol(symbol) else None


def _target(level: int) -> Any:
    cpu = processor()
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu=cpu.name, features=cpu.features, opt=level, codemodel="jitdefault", jit=True
    )


_shared_target = functools.cache(_target)


def assemble(text: str, *, quick: bool = False) -> bytes:
    """Object code for LLVM text. `quick` compiles ten times sooner; the results are the same."""
    with _lock:
        target = _shared_target(0 if quick else 2)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.data_layout = str(target.target_data)
            return bytes(target.emit_object(module))


def assemble_ptx(text: str) -> str:
    """Assembly for NVIDIA GPUs from Volta on."""
    with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        module.triple = "nvptx64-nvidia-cuda"
        target = llvm.Target.from_triple(module.triple).create_target_machine(
            "sm_70", "+ptx70", opt=3
        )
        module.data_layout = str(target.target_data)
        return str(target.emit_assembly(module))


def whole_program(texts: Sequence[str], entries: Collection[str]) -> str:
    """Link modules of LLVM text, and optimise them as a program that has only these ways in."""
    with _lock, llvm.create_context() as context, llvm.parse_assembly(texts[0], context) as module:
        for text in texts[1:]:
            module.link_in(llvm.parse_assembly(text, context))
        for value in [*module.functions, *module.global_variables]:
            if not value.is_declaration and value.name not in entries:
                value.linkage = "internal"
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        builder = llvm.create_pass_builder(_shared_target(2), options)
        builder.getModulePassManager().run(module, builder)
        return str(module)


def define_symbol(name: str, address: int) -> None:
    with _lock:
        llvm.add_symbol(name, address)


class Library:
    """Object code loaded into this process. Its memory is freed with the last reference."""

    def __init__(self, code: bytes) -> None:
        with _lock:
            empty = llvm.parse_assembly("")
            self._engine = llvm.create_mcjit_compiler(empty, _target(0))
            if lacking := [n for n in symbols.undefined(code) if not llvm.address_of_symbol(n)]:
                raise RuntimeError(
                    f"code compiled for {processor().triple} needs {', '.join(lacking)}, which no"
                    " library of this system provides"
                )
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> Address:
        with _lock:
            if not (found := self._engine.get_function_address(name)):
                raise RuntimeError(f"the compiled code has no function {name}")
        return Address(found, self)
