"""Writes the code with which `transformers` opens an export, where posweep is not installed.

That is the reference model. `transformers` takes only relative imports within one folder, so each
module becomes a file such as posweep_reference_model.py.
"""

import re
from pathlib import Path

from posweep.interchange import Json
from posweep.interchange.run import Run

PACKAGE = Path(__file__).parents[1]
MODELING = "modeling_posweep"


def remote_config(run: Run) -> Json:
    masked = run.settings["train"]["objective"] == "masked"
    classes = {"AutoConfig": "PosweepConfig", "AutoModel": "PosweepForLM"}
    classes["AutoModelForMaskedLM" if masked else "AutoModelForCausalLM"] = "PosweepForLM"
    return {
        "architectures": ["PosweepForLM"],
        "auto_map": {auto: f"{MODELING}.{name}" for auto, name in classes.items()},
        "num_hidden_layers": run.model["layers"],
        "eos_token_id": run.end_of_text,
        "use_cache": False,
    }


def write_remote_code(folder: Path) -> list[str]:
    """Returns the names of the files."""
    files = [PACKAGE / "encoding.py", PACKAGE / "scales.py", *PACKAGE.glob("reference/**/*.py")]
    files.remove(PACKAGE / "reference" / "training.py")
    files.remove(PACKAGE / "reference" / "__init__.py")
    modules = {
        "_".join(["posweep", *file.relative_to(PACKAGE).with_suffix("").parts]).removesuffix(
            "___init__"
        ): file
        for file in sorted(files)
    }

    def relative(found: re.Match[str]) -> str:
        parent, names = found[1].replace(".", "_"), found[2]
        if f"{parent}_{names.split()[0].rstrip(',')}" not in modules:
            return f"from .{parent} import {names}"
        imports = [name.split(" as ") for name in names.split(", ")]
        return "from . import " + ", ".join(f"{parent}_{name[0]} as {name[-1]}" for name in imports)

    for name, file in (modules | {MODELING: Path(__file__).with_name("modeling.py")}).items():
        text = re.sub(
            r"^from (posweep[\w.]*) import (.+)$", relative, file.read_text("utf-8"), flags=re.M
        )
        if name == MODELING:
            text += "\n# These lines tell transformers which files belong to the model.\n"
            text += "".join(f"from .{module} import __doc__ as _\n" for module in modules)
        (folder / f"{name}.py").write_text(text, "utf-8")
    return [f"{name}.py" for name in [*modules, MODELING]]
