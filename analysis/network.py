"""Fetches DINOv2 for the models that can also do without it."""

from contextlib import closing

from graindex.core.progress import OnProgress
from graindex.indexer.descriptors.learned import DESCRIPTOR
from graindex.indexer.pipeline.preparation import Preparation


def why_no_network(progress: OnProgress) -> str | None:
    """Download DINOv2's weights if need be. Gives the cause if they are not to be had."""
    with closing(Preparation({DESCRIPTOR.name: DESCRIPTOR}, progress)) as preparation:
        preparation.start()
    return preparation.left_out.get(DESCRIPTOR.name)
