"""Time each contender in turn, with its peak memory and how busy it keeps the GPU."""

import gc
import importlib.util
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch

from spacy_ctxemb.nn.devices import select_device, torch_device

from ..results import Figures
from ..settings import Settings
from .contenders import Contender, Flair, Ours, Plain, flair_config, preset_config
from .materials import TransformerSize, save_language_models, save_transformer, sentences

# Those of DistilRoBERTa and of RoBERTa-large.
_TRANSFORMERS = {"balanced": TransformerSize(768, 6), "accurate": TransformerSize(1024, 24)}
_WIDE_LM, _BUNDLED_LM, _REHEARSAL_WIDTH = 2048, 512, 32
_TRAINING_BATCH, _PASSES = 32, 3


def measure(model: str, settings: Settings) -> Figures:
    """model: a preset, or "flair" for a tagger over two LMs of Flair's published width."""
    select_device(settings.gpu_id)
    device = torch_device(settings.gpu_id)
    figures: Figures = {}
    # The sentences for prediction and for training. A CPU would need hours for a GPU's share.
    counts = (4096, 1024) if device.type == "cuda" else (64, 32)
    with TemporaryDirectory() as scratch:
        for name, build in _contenders(model, Path(scratch, "model"), device, settings).items():
            gc.collect()
            torch.cuda.empty_cache()
            own = _time(build(), device, *counts)
            figures |= {f"{name}_{key}": value for key, value in own.items()}
    for rival in ("plain", "flair"):
        for work in ("prediction", "training"):
            if theirs := figures.get(f"{rival}_{work}_words_per_second"):
                ours = figures[f"ours_{work}_words_per_second"]
                figures[f"{work}_to_{rival}_ratio"] = round(ours / theirs, 2)
    if device.type == "cuda":
        figures["gpu"] = torch.cuda.get_device_name(device)
    return figures


def _contenders(
    model: str, folder: Path, device: torch.device, settings: Settings
) -> dict[str, Callable[[], Contender]]:
    if model == "flair":
        lm_width = _REHEARSAL_WIDTH if settings.rehearse else _WIDE_LM
        save_language_models(folder, lm_width)
        config = flair_config(folder, lm_width)
    else:
        lm_width, size = _BUNDLED_LM, _TRANSFORMERS[model]
        if settings.rehearse:
            size = TransformerSize(_REHEARSAL_WIDTH, size.layers)
        save_transformer(folder, size)
        config = preset_config(model, folder, on_gpu=device.type == "cuda")
    builders: dict[str, Callable[[], Contender]] = {
        "ours": partial(Ours, config),
        "plain": partial(Plain, config, lm_width, device),
    }
    if model == "flair" and importlib.util.find_spec("flair"):
        builders["flair"] = partial(Flair, lm_width, device)
    return builders


def _time(tagger: Contender, device: torch.device, predicted: int, trained: int) -> Figures:
    """All contenders get the same sentences. Each work first runs once on others, untimed."""
    supply = sentences(seed=0)
    tagger.predict(list(islice(supply, predicted // 8)))
    batch = list(islice(supply, predicted))
    with _watched("prediction", sum(len(each.words) for each in batch), device) as prediction:
        tagger.predict(batch)

    tagger.make_update(list(islice(supply, _TRAINING_BATCH)))()
    batch = list(islice(supply, trained))
    starts = range(0, len(batch), _TRAINING_BATCH)
    updates = [tagger.make_update(batch[start : start + _TRAINING_BATCH]) for start in starts]
    with _watched("training", _PASSES * sum(len(each.words) for each in batch), device) as training:
        for update in updates * _PASSES:
            update()
    return prediction | training


@contextmanager
def _watched(work: str, words: int, device: torch.device) -> Iterator[Figures]:
    """Gives figures that are filled in when the block ends. CuPy shares torch's pool of memory."""
    figures: Figures = {}
    if device.type != "cuda":
        start = time.perf_counter()
        yield figures
        figures[f"{work}_words_per_second"] = round(words / (time.perf_counter() - start))
        return
    torch.cuda.synchronize(device)
    torch.cuda.reset_peak_memory_stats(device)
    with sampled_load(f"GPU-{torch.cuda.get_device_properties(device).uuid}") as loads:
        start = time.perf_counter()
        yield figures
        torch.cuda.synchronize(device)
        figures[f"{work}_words_per_second"] = round(words / (time.perf_counter() - start))
    figures[f"{work}_megabytes"] = round(torch.cuda.max_memory_allocated(device) / 1e6)
    if loads:
        figures[f"{work}_busy_percent"] = round(fmean(loads))


@contextmanager
def sampled_load(gpu: str) -> Iterator[list[int]]:
    """Gives a list that ends up with the driver's readings of how busy a GPU is, in percent."""
    loads: list[int] = []
    if shutil.which("nvidia-smi") is None:
        yield loads
        return
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=50"]
    command = ["nvidia-smi", f"--id={gpu}", *query]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sampler:
        assert sampler.stdout
        # The first line shows that sampling has begun, and is from before the work.
        sampler.stdout.readline()
        try:
            yield loads
        finally:
            sampler.terminate()
        # A GPU that is split by MIG reports no number.
        loads += [int(line) for line in sampler.stdout if line.strip().isdigit()]
