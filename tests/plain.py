"""Running a script as in the plain install, which has no torch.

`$CTXEMB_PLAIN_PYTHON` names the interpreter of such an install, and `make test` sets it. Without
it, the script runs in this environment, with the libraries of the extra `train` hidden.
"""

import os
import subprocess
import sys

from .helpers import ROOT

_CHECK = "import importlib.util; assert not importlib.util.find_spec('torch')\n"
_HIDE = """
import sys, catalogue
from importlib import metadata
sys.modules.update(dict.fromkeys(["torch", "transformers", "scipy"]))
points = [metadata.distribution(name).entry_points for name in ("spacy", "spacy-ctxemb")]
catalogue.AVAILABLE_ENTRY_POINTS = metadata.EntryPoints([*points[0], *points[1]])
"""


def run_without_torch(script, *arguments):
    """Returns what the script printed. It can import from `tests`."""
    python = os.environ.get("CTXEMB_PLAIN_PYTHON")
    command = [python or sys.executable, "-c", (_CHECK if python else _HIDE) + script, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout
