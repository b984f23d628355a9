"""Writing a result file, with a record of how it was made."""

import json
import platform
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

import torch


def write_result(path: Path, figures: Mapping[str, object], config: str, seed: int = 0) -> None:
    """Write figures as JSON, with the commit, config, seed and processor of their run."""
    command = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    origin = {"commit": commit.stdout.strip(), "config": config, "seed": seed}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({**figures, **origin, "processor": processor()}, indent=1) + "\n")


def processor() -> str:
    """The processor's name, and the widest vector instructions that torch uses on it."""
    details = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    name = found[1] if found else platform.processor()
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}"
