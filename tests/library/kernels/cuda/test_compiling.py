"""NVRTC compiles each .cu file alone, for real architectures, with no GPU present."""

import re

import pytest

from normscope.kernels.cuda.device import SOURCES, kernels_in

compiler = pytest.importorskip("normscope.kernels.cuda.compiler", reason="compiling needs CuPy")


@pytest.mark.parametrize("capability", [75, 80, 90, 120])
@pytest.mark.parametrize("name", SOURCES)
def test_machine_code_has_every_entry_point_under_its_c_name(name, capability):
    cubin = compiler.compile_for(SOURCES[name], capability)
    source = SOURCES[name].read_text()
    assert cubin.startswith(b"\x7fELF")
    assert len(kernels_in(source)) == source.count("__global__")
    assert all(f".text.{kernel}\0".encode() in cubin for kernel in kernels_in(source))


@pytest.mark.parametrize("name", SOURCES)
def test_no_operation_can_be_fused_flushed_or_approximated(name):
    ptx = compiler.compile_for(SOURCES[name], 90, ptx=True).decode()
    operations = set(
        re.findall(r"\b(?:add|sub|mul|div|sqrt|rcp|rsqrt|fma|mad)\.[\w.]*f(?:32|64)", ptx)
    )
    assert operations
    assert all(
        re.fullmatch(r"(add|sub|mul|div|sqrt|rcp)\.rn\.f(32|64)", each) for each in operations
    ), operations
    assert ".ftz" not in ptx


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    assert b".target sm_" in compiler.compile_for(SOURCES["rows"], 990)


def test_a_later_process_reads_the_code_from_disk_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "kernel_folder", lambda: tmp_path)
    (source := tmp_path / "a.cu").write_text('extern "C" __global__ void first() {}')
    code = compiler.cached_code_for(source, 80)
    (kept,) = tmp_path.glob("*.cuda")
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "compile_for")
        assert compiler.cached_code_for(source, 80) == code
    kept.write_bytes(kept.read_bytes()[:-9])
    assert b"first" in compiler.cached_code_for(source, 80)
    source.write_text('extern "C" __global__ void second() {}')
    assert b"second" in compiler.cached_code_for(source, 80)
