"""Models the inner loops for arm64 with llvm-mca, beside their twins in plain Go. It needs no ARM machine.

    python3 bench/neon/model.py

LLVM 19 or later must be on the PATH, for its models of these cores. They take every load to hit the first cache.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

MODULE = "github.com/slate/slate/internal/cpu/"
PIPES = {"neoverse-n1": 2, "neoverse-v2": 4}  # vector instructions a cycle
LANES = 4
# Each is a function, and the rank of the loop in it.
ROUTINES = {
    "Product": ("tile.multiplyF32NEON.abi0", 0),
    "Product with a transposed A": ("tile.multiplyF32NEON.abi0", 1),
    "Product in plain Go": ("tile.tile3x4[go.shape.float32]", 0),
    "Product of a few rows": ("tile.dotsF32NEON.abi0", 0),
    "Product of a few rows, from bfloat16": ("tile.dotsBF16NEON.abi0", 0),
    "Product of a few rows in plain Go": ("tile.Dot[go.shape.float32]", 0),
}
# These do more than multiply and add, so their peak is a vector instruction in every pipe.
FORMULAS = {
    "Product of a row, from 4-bit codes": ("tile.codeDotsNEON.abi0", 0),
    "Weights of attention": ("tile.exponentiateNEON.abi0", 0),
    "Exponential": ("vec.expF32NEON.abi0", 0),
    "Hyperbolic tangent": ("vec.tanhF32NEON.abi0", 0),
}


def run(*command: str, given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def multiply_adds(loop: list[str]) -> int:
    return sum({"fmla": LANES, "fmadd": 1}.get(line.split()[0], 0) for line in loop)


def inner_loops(binary: str, symbol: str) -> list[list[str]]:
    """The loops with no loop inside, those with the most multiply-adds first."""
    listing = run("llvm-objdump", "--no-show-raw-insn", f"--disassemble-symbols={MODULE}{symbol}", binary)
    code = {int(at, 16): text for at, text in re.findall(r"(?m)^ *([0-9a-f]+):\s+([^<\n]+)", listing)}
    branch = re.compile(r"^((?:b|b\.\w+|cbn?z|tbn?z)\s.*?)0x([0-9a-f]+)\s*$")
    jumps = [(int(found[2], 16), at) for at, text in code.items() if (found := branch.match(text))]
    spans = [(start, end) for start, end in jumps if start < end]
    inner = [(start, end) for start, end in spans if not any(start <= other < last < end for other, last in spans)]
    loops = [[branch.sub(r"\1.", code[at]) for at in range(start, end + 4, 4)] for start, end in inner]
    return sorted(loops, key=multiply_adds, reverse=True)


def cycles(loop: list[str], core: str) -> float:
    turns = 200
    report = run("llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={turns}", given="\n".join(loop))
    return int(report.split("Total Cycles:")[1].split()[0]) / turns


def main() -> None:
    os.chdir(Path(__file__).parents[2])
    os.environ.update(GOARCH="arm64", GOOS="linux", CGO_ENABLED="0")
    with tempfile.TemporaryDirectory() as folder:
        binary = f"{folder}/gemm.test"
        run("go", "test", "-c", "-vet=off", "-o", binary, "./internal/cpu/gemm")
        print("| Loop | Instructions for each multiply-add |", " | ".join(f"Of the peak of {c}" for c in PIPES), "|")
        for name, (symbol, rank) in (ROUTINES | FORMULAS).items():
            loop = inner_loops(binary, symbol)[rank]
            work, each = multiply_adds(loop) / LANES, f"{len(loop) / multiply_adds(loop):.2f}"
            if name in FORMULAS:
                work, each = sum(bool(re.match(r"(?!mov)\w+\s+v", line)) for line in loop), ""
            shares = [f"{work / pipes / cycles(loop, core):.2f}" for core, pipes in PIPES.items()]
            print("|", name, "|", each, "|", " | ".join(shares), "|")


if __name__ == "__main__":
    main()
