"""How careful a run is. `netsched rebalance --help` explains each of these under its flag's name."""

from dataclasses import dataclass
from typing import Literal

from netsched.names import PROFILE, SAME_NODE_QUALITY

Who = Literal["rebalance", "healer"]


@dataclass(frozen=True)
class Settings:
    """Durations are in seconds."""

    window: float = 900.0
    min_gain: float = 4.0
    max_moves: int = 25
    cooldown: float = 3600.0
    max_age: float = 300.0
    timeout: float = 300.0
    single_replicas: bool = False
    surge: bool = False
    evict_first: bool = False
    scheduler_name: str = PROFILE
    # As (namespace, name).
    scheduler_lease: tuple[str, str] | None = None
    same_node_quality: float = SAME_NODE_QUALITY
    sick_for: float = 120.0
    by: Who = "rebalance"
