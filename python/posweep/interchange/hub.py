"""Downloads a model into the cache of `huggingface_hub`, under the user's login."""

import json
from pathlib import Path

from posweep.interchange import InputError, Json
from posweep.interchange.settings import find_family, read_settings

FILES = ["config.json", "model*.safetensors", "model.safetensors.index.json", "tokenizer.json"]
FILES += ["tokenizer_config.json", "special_tokens_map.json", "vocab.json", "merges.txt"]


def fetch_model(model: str) -> Json:
    """`model` is OWNER/NAME, and maybe @REVISION."""
    from huggingface_hub import errors, hf_hub_download, snapshot_download  # which takes a while

    name, _, revision = model.partition("@")
    try:
        file = hf_hub_download(name, "config.json", revision=revision or None)
        # Refuse what cannot be imported before its weights are fetched.
        if (config := json.loads(Path(file).read_bytes())).get("model_type") != "posweep":
            read_settings(find_family(config), config)
        return {"folder": snapshot_download(name, revision=revision or None, allow_patterns=FILES)}
    except errors.GatedRepoError as error:
        raise InputError(
            "this model is gated; ask for access on its page, and log in with `hf auth login`"
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            "there is no such folder, and no such model on the Hub; for a private one, log in with "
            "`hf auth login`"
        ) from error
    except OSError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"there is no such folder, and the Hub did not give it: {cause}"
        ) from error
