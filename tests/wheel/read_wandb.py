"""Prints the settings and history in the file of an offline run of wandb."""

import json
import sys

from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.internal.datastore import DataStore


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


store, config, history = DataStore(), {}, []
store.open_for_scan(sys.argv[1])
while (data := store.scan_data()) is not None:
    record = Record.FromString(data)
    config |= values(record.run.config.update)
    if record.HasField("history"):
        history.append(values(record.history.item))
print(json.dumps({"config": config, "history": history}))
