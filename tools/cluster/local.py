"""A Ray cluster on this machine, which listens on loopback and asks nothing of any other host."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tools.repository import ROOT

SWITCHES = {
    # Otherwise Ray finds its own address by aiming a socket at a public name server, and listens
    # there. In spite of its name, it counts on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@contextmanager
def local_cluster(cpus: int) -> Iterator[str]:
    """Connects this process, and gives the address for others."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray reads its switches as it is imported, so import it after this")
    # Ray would keep a token of its own making in the home folder, which is another for the cluster.
    os.environ.update(SWITCHES, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    search_path = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Even with usage statistics off, Ray asks three clouds' metadata addresses where it runs,
        # unless the home folder has this file. There is no other switch.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        # The workers still need the engines, the models and the user's packages.
        for name in (".cache", ".local"):
            Path(home, name).symlink_to(Path.home() / name)
        with mock.patch.dict(os.environ, HOME=home, PYTHONPATH=search_path):
            cluster = ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=0,
                # Ray would ask a metadata address for the kind of any TPU that it found.
                resources={"TPU": 0},
                object_store_memory=256 << 20,
                include_dashboard=False,
                logging_level=logging.WARNING,
                _temp_dir=home,
            )
        try:
            ray.data.DataContext.get_current().enable_progress_bars = False
            logging.getLogger("ray.data").setLevel(logging.ERROR)
            yield cluster.address_info["gcs_address"]
        finally:
            ray.shutdown()
