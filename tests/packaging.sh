#!/usr/bin/env bash
# Install the committed code as users do, outside the checkout, and use it: make test-packaging
set -Eeuo pipefail
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'echo "A check failed. Its environments and files are kept in $scratch." >&2' ERR
cd "$scratch"
git clone --quiet "$root" clone
cp clone/project/demo/*.conll .
cut -d ' ' -f 1 train.conll | cut -f 1 | xargs -d '\n' -n 20 > text.txt

enter() {
    echo "== $1"
    "${PYTHON:-python3}" -m venv "$1"
    venv="$scratch/$1"
    PATH="$venv/bin:$PATH"
}
add_torch() {  # The build that the Makefile chooses for this machine.
    make --silent -C clone PYTHON="${PYTHON:-python3}" VENV="$venv" "$@" "$venv/installed-torch"
}
check_plain() {
    python -c "import importlib.util as u; assert not any(map(u.find_spec, ['torch', 'transformers']))"
    (ctxemb train train.conll --output refused 2>&1 || true) | grep "the extra 'train'"
}
train() {
    python -m spacy train ner.cfg --output trained --paths.output trained \
        --paths.train train.conll --paths.dev dev.conll \
        --training.max_steps 100 --training.eval_frequency 100 --training.batcher.size 100
}
predict() {
    python -c "import spacy; assert spacy.load('$1')('Nina Castillo moved to Copenhagen.').ents"
}
lowest() {  # The lower bounds of one list in setup.cfg, as pins.
    grep -zoP "(?m)^$1 =.*(\n .*)*" clone/setup.cfg | tr -d "\0" |
        { grep -oP '[\w\[\]-]+>=[\d.]+' || true; } | sed 's/>=/==/'
}
extra() {
    echo "== extra $1"
    pip install --quiet --no-compile "$(echo wheels/*.whl)[$1]" $(lowest install_requires) \
        $(lowest "$1")
}

enter plain-wheel-on-lowest-versions
pip wheel --quiet --no-deps --wheel-dir wheels ./clone
python -m zipfile --list wheels/*.whl | grep 'spacy_ctxemb/py.typed'
pip install --quiet --no-compile wheels/*.whl $(lowest install_requires) build
check_plain
python -c "import spacy; spacy.load('clone/tests/formats/v1/pipeline')('A plain sentence.')"

add_torch TORCH="$(lowest train | sed -n 's/^torch==//p')"
extra train
ctxemb pretrain flair text.txt --init-from en-small --max-steps 1 --output lm
ctxemb init-config ner.cfg --lm lm
train
predict trained/model-best
# While another process holds the folder's lock, a second run must stop and delete nothing.
(flock 9; train 2>&1 || true) 9> trained/.ctxemb.partial.lock |
    grep 'Another run is writing'
python -m spacy package trained/model-best . --name packaged --build wheel > /dev/null
rm -r lm trained
# The wheel holds no name from the data, and no path.
python -m zipfile --extract en_packaged-*/dist/*.whl unpacked
if grep -r -l -F -e Whitaker -e train.conll -e "$scratch" unpacked; then false; fi
pip install --quiet --no-compile --no-deps en_packaged-*/dist/*.whl
ctxemb train train.conll --dev dev.conll --preset balanced --max-steps 60 --output balanced
predict balanced

extra vectors
ctxemb vectors train text.txt --method skipgram --output vectors
ctxemb vectors train text.txt --method subword --output subwords
extra plot
ctxemb vectors plot vectors the in to --output words.svg
extra dask
ctxemb annotate en_packaged text.txt --workers 1 --output annotated
extra elmo
data="${CTXEMB_DATA:-$root/data}"
ctxemb import elmo "$data/elmo/options.json" "$data/elmo/lm_weights.hdf5" --output elmo
extra parquet
extra xlsx
extra zst
python - << 'END'
import openpyxl, pyarrow, pyarrow.parquet, smart_open

rows = [{"text": f"{text} {n}", "label": text} for n in range(9) for text in ("good", "bad")]
pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "a.parquet")
book = openpyxl.Workbook()
for row in [rows[0].keys(), *map(dict.values, rows)]:
    book.active.append(list(row))
book.save("a.xlsx")
with smart_open.open("a.conll.zst", "w") as file:
    file.write(open("dev.conll").read())
END
ctxemb convert a.parquet parquet.spacy --task textcat
ctxemb convert a.xlsx xlsx.spacy --task textcat
ctxemb convert a.conll.zst zst.spacy
extra transformers
stored=clone/tests/formats/v1/examples/transformer-layers/pipeline
python -c "import spacy; spacy.load('$stored')('A plain sentence.')"

# What was packaged on the lowest versions must open on the newest.
enter plain-git-url-on-newest-versions
pip install --quiet --no-compile "git+file://$root"
pip install --quiet --no-compile en_packaged-*/dist/*.whl
pip show en_packaged | grep 'Requires:.*spacy.ctxemb'
check_plain
predict en_packaged
predict balanced

echo "== extra train on newest versions"
add_torch
pip install --quiet --no-compile "spacy-ctxemb[train] @ git+file://localhost$root"
# No bound of ours may hold back the libraries that users' other tools need.
pip install --quiet --no-compile --upgrade transformers 'huggingface_hub>=1'
pip check
ctxemb train train.conll --dev dev.conll --preset balanced --max-steps 60 --output newest
predict newest
ctxemb distill dslim/distilbert-NER text.txt --max-steps 60 --output student
predict student
pip install --quiet --dry-run "$(echo wheels/*.whl)[cuda12x]"
pip install --quiet --dry-run "$(echo wheels/*.whl)[cuda13x]"
rm -rf "$scratch"
echo "All packaging checks passed."
