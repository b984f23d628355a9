"""What a result file records about how it was made."""

import platform
import re
import subprocess
from pathlib import Path

import torch


def provenance(config: str, seed: int) -> dict[str, str | int]:
    """The commit, config, seed and processor of a run."""
    command = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    return {
        "commit": commit.stdout.strip(),
        "config": config,
        "seed": seed,
        "processor": processor(),
    }


def processor() -> str:
    """The processor's name, and the widest vector instructions that torch uses on it."""
    details = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    name = found[1] if found else platform.processor()
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}"
