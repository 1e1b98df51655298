"""Talks to the Hugging Face Hub for datasets/download/, under the user's login.

usage: list ENDPOINT OWNER/NAME@REVISION, or get ADDRESS FIRST_BYTE
"""

import os
import sys
from urllib.parse import unquote

import httpx
from huggingface_hub import HfApi, get_session, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

# Addresses enter the cache's keys, so they name the Hub itself even where a mirror stands in.
HUB = "https://huggingface.co"
TIMEOUT_SECONDS = 30


def list_files(endpoint: str, repository: str) -> None:
    """Prints each file's path, address, size and SHA-256, with tabs between them."""
    name, _, revision = repository.partition("@")
    api = HfApi(endpoint=endpoint)
    # The addresses name a commit, so that all files are of one version whenever they are fetched.
    commit = api.dataset_info(name, revision=unquote(revision), timeout=TIMEOUT_SECONDS).sha
    for file in api.list_repo_tree(name, repo_type="dataset", revision=commit, recursive=True):
        if isinstance(file, RepoFile):
            address = hf_hub_url(
                name, file.path, repo_type="dataset", revision=commit, endpoint=HUB
            )
            # The Hub knows the SHA-256 of large files only.
            fields = (file.path, address, str(file.size), file.lfs.sha256 if file.lfs else "")
            sys.stdout.buffer.write("\t".join(fields).encode() + b"\n")


def get(address: str, first_byte: str) -> None:
    """Prints the status and headers of each redirect and of the reply, a blank line, and the body.

    It makes one request. The program retries and resumes, as it does for any other address.
    """
    out = sys.stdout.buffer
    # Sizes, ranges and hashes are those of the stored bytes, so the body must not be compressed.
    headers = {**build_hf_headers(library_name="posweep"), "Accept-Encoding": "identity"}
    if first_byte != "0":
        headers["Range"] = f"bytes={first_byte}-"
    session = get_session()
    request = session.build_request("GET", address, headers=headers, timeout=TIMEOUT_SECONDS)
    try:
        reply = session.send(request, stream=True)
    except httpx.TransportError:
        out.write(b"\n")  # A blank line without a status says that another try may succeed.
        raise
    for each in [*reply.history, reply]:
        out.write(b"HTTP/1.1 %d\n" % each.status_code)
        out.writelines(b"%s: %s\n" % header for header in each.headers.raw)
    out.write(b"\n")
    for block in reply.iter_raw():
        out.write(block)
        out.flush()


def main() -> None:
    command, *arguments = sys.argv[1:]
    try:
        {"list": list_files, "get": get}[command](*arguments)
    except BrokenPipeError:
        os._exit(1)  # The program has read enough, or was killed. An ordinary exit would flush.
    except (httpx.HTTPError, OSError, ValueError) as error:
        sys.exit(f"huggingface_hub: {error}")


if __name__ == "__main__":
    main()
