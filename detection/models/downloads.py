"""Published weights, from Hugging Face."""

import os
import subprocess
import sys
from pathlib import Path

from stereo.support.errors import InputError

WEIGHTS_NAME = "model.safetensors"

# The client's telemetry has one switch for a whole process, so it gets a process of its own.
_DOWNLOAD = """
import sys, huggingface_hub
try:
    huggingface_hub.hf_hub_download(*sys.argv[1:3], cache_dir=sys.argv[3], token=False)
except Exception as error:
    print(type(error).__name__)
"""


def download_weights(repository: str, remedy: str) -> Path:
    """Give a repository's weights from the cache, and download them first if they aren't there.

    Args:
        remedy: What the user can do instead, to end the message if they can't be had.
    """
    from huggingface_hub import constants, try_to_load_from_cache

    cause = "it is set to be offline"
    if not isinstance(try_to_load_from_cache(repository, WEIGHTS_NAME), str) and not constants.HF_HUB_OFFLINE:
        command = [sys.executable, "-P", "-c", _DOWNLOAD, repository, WEIGHTS_NAME, constants.HF_HUB_CACHE]
        environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        cause = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout.strip()
    if not isinstance(path := try_to_load_from_cache(repository, WEIGHTS_NAME), str):
        raise InputError(
            f"The weights {repository} can't be downloaded from Hugging Face ({cause or 'the download was cut off'}). "
            f"Check the network and try again. {remedy}"
        )
    return Path(path)
