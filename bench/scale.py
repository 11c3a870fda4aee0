"""How large the benchmark is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    rounds: int  # For a job of under a second.
    slow_rounds: int
    rules: int
    table_rows: int
    fleet: int  # Nodes with live agents.
    crowd: int  # Nodes with live agents under API Priority and Fairness, or for `set --all`.
    largest: int  # Nodes without.
    rest: float  # Seconds for which an agent is left alone.
    idle: float  # Seconds after which the server has forgotten that it checked an agent's token.
    started: float  # Seconds after which the spare connections of an agent's start are closed.


FULL = Scale(
    rounds=15,
    slow_rounds=3,
    rules=2000,
    table_rows=5000,
    fleet=250,
    crowd=1000,
    largest=5000,
    rest=40,
    idle=16,
    started=95,
)
TINY = Scale(
    rounds=1,
    slow_rounds=1,
    rules=40,
    table_rows=20,
    fleet=4,
    crowd=6,
    largest=8,
    rest=1,
    idle=0,
    started=0,
)
