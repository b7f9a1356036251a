"""What differs when a run is carried out on another machine than the one that asked for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Host:
    """
    :param files: local copies to read in place of the paths in the config
    :param device: the device to use in place of the config's
    :param mirror: given the offset and bytes of each write to the advice log. No teacher is
        called until it returns.
    """

    files: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None
    mirror: Callable[[int, bytes], None] | None = None


HERE = Host()
