"""Real Kubernetes on loopback, with no root and no Docker: for the tests, the demo and the benchmark."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/samples"
