"""Makes a built wheel portable: python finish_wheel.py WHEEL OUT, in the build's environment."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

ENVIRONMENT = Path(sys.prefix)
GLIBC = (2, 28)
MOST_BYTES = 40 << 20
FROM_TORCH = ["libtorch*", "libc10*", "libcudart*", "libnccl*", "libgomp*"]
# auditwheel counts on the system's, which on glibc 2.28 is too old for C++20. The program loads
# ours first and under its own name, so it serves torch too.
RUNTIME = ["libstdc++.so.6", "libgcc_s.so.1"]
COMPILED_IN = ["cli11", "libboost-headers", "cmake"]  # the last for the demo's corpus


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True)


def check_glibc(file: Path) -> None:
    with file.open("rb") as stream:
        for section in ELFFile(stream).iter_sections("SHT_GNU_verneed"):
            for name in [need.name for _, needs in section.iter_versions() for need in needs]:
                if name.startswith("GLIBC_") and tuple(map(int, re.findall(r"\d+", name))) > GLIBC:
                    sys.exit(f"{file.name} needs {name}, which is newer than the wheel's tag")


def add_licences(libraries: list[Path], folder: Path) -> None:
    """Those of the packages that the libraries came from, and a list of where their source is."""
    # auditwheel puts a hash after a library's name.
    wanted = {"lib/" + re.sub(r"-[0-9a-f]{8}(?=\.so)", "", path.name) for path in libraries}
    lines = ["posweep carries conda-forge's builds of these. Their recipes name their source."]
    folder.mkdir()
    for path in sorted((ENVIRONMENT / "conda-meta").glob("*.json")):
        package = json.loads(path.read_bytes())
        if (found := wanted.intersection(package["files"])) or package["name"] in COMPILED_IN:
            wanted -= found
            # GCC's packages install theirs; scripts/install-environment keeps the others'.
            own = [name for name in package["files"] if name.startswith("share/licenses/")]
            texts = own or [f".posweep-environment/licences/{path.stem}.txt"]
            text = b"\n".join((ENVIRONMENT / name).read_bytes() for name in texts)
            (folder / f"{package['name']}.txt").write_bytes(text)
            lines.append(f"{path.stem}: {package['license']}")
    if wanted:
        sys.exit(f"no package has {', '.join(sorted(wanted))}, so its licence is unknown")
    (folder / "README.txt").write_text("\n".join(lines) + "\n")


def main() -> None:
    built, out = map(Path, sys.argv[1:])
    stage = built.parent
    excluded = [word for pattern in FROM_TORCH for word in ("--exclude", pattern)]
    newest = ["--plat", "manylinux_2_41_x86_64"]  # since RUNTIME is yet to come; see check_glibc
    run("auditwheel", "repair", "-z", "0", *newest, *excluded, "-w", stage / "repaired", built)
    run("wheel", "unpack", "-d", stage / "unpacked", *(stage / "repaired").iterdir())
    (root,) = (stage / "unpacked").iterdir()
    (info,) = root.glob("*.dist-info")
    carried = root / "posweep.libs"
    for name in RUNTIME:
        run("x86_64-conda-linux-gnu-strip", "-o", carried / name, ENVIRONMENT / "lib" / name)
    for file in [*carried.iterdir(), root / "posweep/bin/posweep"]:
        check_glibc(file)
    add_licences(list(carried.iterdir()), info / "licenses" / "carried")

    def replace(file: Path, pattern: str, text: str) -> None:
        file.write_text(re.sub(pattern, text, file.read_text("utf-8"), flags=re.MULTILINE), "utf-8")

    torch = json.loads((root / "posweep/build.json").read_bytes())["torch"].partition("+")[0]
    replace(info / "METADATA", r"^Requires-Dist: torch.*", f"Requires-Dist: torch=={torch}")
    tag = f"py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_x86_64"
    replace(info / "WHEEL", r"(^Tag: .*\n)+", f"Tag: {tag}\n")
    run("wheel", "pack", "-d", stage, root)
    (wheel,) = set(stage.glob("*.whl")) - {built}
    if (size := wheel.stat().st_size) > MOST_BYTES:
        sys.exit(f"the wheel has {size >> 20} MiB, more than {MOST_BYTES >> 20}")
    print(f"{shutil.move(wheel, out / wheel.name)} ({size / 2**20:.1f} MiB, for torch {torch})")


if __name__ == "__main__":
    main()
