"""`fetch NAME`, `import FOLDER` or `export CHECKPOINT`, then SCRATCH, which gets reply.json."""

import json
import sys
from pathlib import Path

from posweep.interchange import InputError
from posweep.interchange.exporter import export_model
from posweep.interchange.hub import fetch_model
from posweep.interchange.importer import import_model

action, source, scratch = sys.argv[1:]
try:
    if action == "fetch":
        reply = fetch_model(source)
    else:
        reply = {"import": import_model, "export": export_model}[action](
            Path(source), Path(scratch)
        )
except InputError as error:
    reply = {"refusal": str(error)}
Path(scratch, "reply.json").write_text(json.dumps(reply))
