title: "spacy-ctxemb workflows"
description: |
  Train, score and package pipelines on public corpora or on your own data. Run the commands in
  this folder, after `pip install build "..[vectors,plot]"`. Variables follow the dot, which names
  the folder, and spaCy ignores a misspelt one:

  ```sh
  python -m spacy project run demo
  python -m spacy project assets
  python -m spacy project run ner . --vars.vectors en_core_web_lg --vars.gpu 0
  python -m spacy project run own . --vars.train a.conll --vars.dev b.conll --vars.test c.conll
  python -m spacy project run pos . --vars.train_options " --training.max_steps 5000"
  ```

  | Variable | Default | Meaning |
  |---|---|---|
  | `data` | `assets` | The folder of the corpora, laid out as the assets below. |
  | `gpu` | -1 | The GPU's number. |
  | `vectors`, `lm` | None, `en-small` | A pipeline with static vectors, and the language model. |
  | `preset` | `balanced` | The model of `pair`, `qa`, `coref` and `spancat`. |
  | `train`, `dev`, `test` | `own/train.conll` and so on | Your labelled files, for `own`, `domain` and `language`. |
  | `task`, `lang` | `ner`, `en` | What they hold. |
  | `text` | `own/text` | Your raw text, a file or a folder, for `domain` and `language`. |
  | `hours` | 1 | The time for `language`'s pretraining. |
  | `convert_options`, `train_options` | | More for `ctxemb convert`, such as `--column 3`, and for `spacy train`. Begin the value with a space, or it is taken for an option of `spacy project`. |

  A workflow leaves its pipeline in `out/NAME/model-best`, its test scores in `out/NAME/scores.json`
  and any wheel in `out/LANG_ctxemb_NAME-VERSION/dist`. A step is skipped unless its command or its
  input has changed, or you pass `--force`.

  `own` is also how to run the licensed corpora behind Flair's published table: CoNLL-03 English
  and German, OntoNotes (its bracketed columns are read as they are) and the WSJ's tags. The
  manual has no figures for those. The checksums are those of the files behind the manual's figures;
  the downloads themselves have not been tried.

  `domain` adapts the language model to your text, and `language` pretrains one from nothing, for a
  language that has none. That one goes on after an interruption; to start it anew, delete
  `out/new-lm`. **A language model can memorise private text**, and the packaged pipeline holds it.
  Until the run is complete, the model's folder also has a copy of the text itself. Every repeat of a
  held-out line is kept out of training.

  The other scripts in this folder make the manual's figures. Run them from the repository's root, as
  in `python -m project.presets --help`. Each page of the manual gives the command beside its figures.

  | Script | Measures |
  |---|---|
  | `presets`, `run` | The accuracy of each preset, and of the studies in `experiments.py` |
  | `benchmark`, `benchmark.presets`, `low_rank`, `scaling` | Speed beside Flair and spaCy, and on several machines |
  | `load`, `reading`, `growth`, `long_documents` | Memory and time on extreme input, and on large training files |
  | `few_labels`, `intents` | Classes from few examples or none, and intents with their slots |
  | `chinese` | Entities in Chinese, from raw text |
  | `skewed`, `new_label`, `word_list` | Unequal classes, `--from` and `--patterns` |
  | `planted_faults`, `labelling_curve` | `ctxemb review` and `ctxemb suggest` |
  | `vector_study`, `srl_baseline` | Word vectors, and a baseline for semantic roles |
  | `tables`, `picture` | Nothing. They fill the manual's tables and draw the README's picture from `results/`. |

vars:
  data: "assets"
  gpu: -1
  vectors: "null"
  lm: "en-small"
  preset: "balanced"
  lang: "en"
  task: "ner"
  train: "own/train.conll"
  dev: "own/dev.conll"
  test: "own/test.conll"
  text: "own/text"
  hours: 1.0
  convert_options: ""
  train_options: ""
  version: "0.0.0"

directories: ["assets", "out"]

assets:
  - dest: assets/wnut17/wnut17train.conll
    checksum: "c213127d9438fb2c64fe0fabe8644489"
    url: "https://raw.githubusercontent.com/leondz/emerging_entities_17/master/wnut17train.conll"
    description: "WNUT-17 (Derczynski et al. 2017), CC BY 4.0"
  - dest: assets/wnut17/emerging.dev.conll
    checksum: "29ad3845ac26a060fa3eecce3eb6c0fb"
    url: "https://raw.githubusercontent.com/leondz/emerging_entities_17/master/emerging.dev.conll"
    description: "WNUT-17 (Derczynski et al. 2017), CC BY 4.0"
  - dest: assets/wnut17/emerging.test.annotated
    checksum: "811aac4001facfa08a1b56ee0a9c094a"
    url: "https://raw.githubusercontent.com/leondz/emerging_entities_17/master/emerging.test.annotated"
    description: "WNUT-17 (Derczynski et al. 2017), CC BY 4.0"
  - dest: assets/conll2000/train.txt
    checksum: "2e2f24e90e20fcb910ab2251b5ed8cd0"
    description: "CoNLL-2000 (Tjong Kim Sang and Buchholz 2000), for research. Copy it from NLTK's corpus `conll2000`."
  - dest: assets/conll2000/test.txt
    checksum: "56944df34be553b72a2a634e539a0951"
    description: "CoNLL-2000 (Tjong Kim Sang and Buchholz 2000), for research. Copy it from NLTK's corpus `conll2000`."
  - dest: assets/ewt/en_ewt-ud-train.conllu
    checksum: "fa9865539033efcf99ea90f8b93d6646"
    description: "UD English EWT (Silveira et al. 2014), CC BY-SA 4.0, from github.com/UniversalDependencies/UD_English-EWT. Its releases differ."
  - dest: assets/ewt/en_ewt-ud-dev.conllu
    checksum: "cb1da95ff28a449cb9bc286c922e15e1"
    description: "UD English EWT (Silveira et al. 2014), CC BY-SA 4.0, from github.com/UniversalDependencies/UD_English-EWT. Its releases differ."
  - dest: assets/ewt/en_ewt-ud-test.conllu
    checksum: "01630da0129f8600ef761dbcfd18b9e2"
    description: "UD English EWT (Silveira et al. 2014), CC BY-SA 4.0, from github.com/UniversalDependencies/UD_English-EWT. Its releases differ."
  - dest: assets/trec/TREC.train
    checksum: "073462e3fcefaae31e00edb1f18d2d02"
    url: "https://raw.githubusercontent.com/harvardnlp/sent-conv-torch/master/data/raw/TREC.train"
    description: "TREC (Li and Roth 2002), for research"
  - dest: assets/trec/TREC.test
    checksum: "323a3554401d86e650717e2d2f942589"
    url: "https://raw.githubusercontent.com/harvardnlp/sent-conv-torch/master/data/raw/TREC.test"
    description: "TREC (Li and Roth 2002), for research"
  - dest: assets/up-ewt/en_ewt-up-dev.conllu
    checksum: "f6639df6060af4813e6dccc1596d58dc"
    url: "https://raw.githubusercontent.com/UniversalPropositions/UP-1.0/master/UP_English-EWT/en_ewt-up-dev.conllu"
    description: "Universal Propositions, CDLA Sharing 1.0"
  - dest: assets/up-ewt/en_ewt-up-test.conllu
    checksum: "05f33805555bd05f0d3abb3d1a4ffbeb"
    url: "https://raw.githubusercontent.com/UniversalPropositions/UP-1.0/master/UP_English-EWT/en_ewt-up-test.conllu"
    description: "Universal Propositions, CDLA Sharing 1.0"
  - dest: assets/lexical/wordsim353.tsv
    checksum: "fa3334003a2c00a47810856c5813a990"
    url: "https://raw.githubusercontent.com/piskvorky/gensim/develop/gensim/test/test_data/wordsim353.tsv"
    description: "Finkelstein et al. 2002, for research"
  - dest: assets/lexical/simlex999.txt
    checksum: "ea3b421726e288d9c368d3db0f1831a4"
    url: "https://raw.githubusercontent.com/piskvorky/gensim/develop/gensim/test/test_data/simlex999.txt"
    description: "Hill et al. 2015, for research"
  - dest: assets/lexical/questions-words.txt
    checksum: "8b7461cbf7ecc0aec9b32eb626821105"
    url: "https://raw.githubusercontent.com/piskvorky/gensim/develop/gensim/test/test_data/questions-words.txt"
    description: "Mikolov et al. 2013, for research"
  - dest: assets/lexical/definitional_pairs.json
    checksum: "b162428db12e9a4a538840720d69ab2f"
    url: "https://raw.githubusercontent.com/tolga-b/debiaswe/master/data/definitional_pairs.json"
    description: "Bolukbasi et al. 2016, MIT"
  - dest: assets/lexical/gender_specific_seed.json
    checksum: "87d7a1089bb28856c5ee36813c071cf3"
    url: "https://raw.githubusercontent.com/tolga-b/debiaswe/master/data/gender_specific_seed.json"
    description: "Bolukbasi et al. 2016, MIT"
  - dest: assets/lexical/professions.json
    checksum: "fb0b3c288b76fad0e8b11e5d64727444"
    url: "https://raw.githubusercontent.com/tolga-b/debiaswe/master/data/professions.json"
    description: "Bolukbasi et al. 2016, MIT"
  - dest: assets/snli/train.jsonl.xz
    description: "SNLI (Bowman et al. 2015), CC BY-SA 4.0. Compress its files with xz; the manual used 24,495 training pairs."
  - dest: assets/snli/dev.jsonl.xz
    description: "SNLI (Bowman et al. 2015), CC BY-SA 4.0. Compress its files with xz; the manual used 24,495 training pairs."
  - dest: assets/snli/test.jsonl.xz
    description: "SNLI (Bowman et al. 2015), CC BY-SA 4.0. Compress its files with xz; the manual used 24,495 training pairs."
  - dest: assets/squad/train.json.xz
    description: "SQuAD 1.1 (Rajpurkar et al. 2016), CC BY-SA 4.0. Compress its files with xz; the manual used 44 training articles."
  - dest: assets/squad/dev.json.xz
    description: "SQuAD 1.1 (Rajpurkar et al. 2016), CC BY-SA 4.0. Compress its files with xz; the manual used 44 training articles."
  - dest: assets/litbank/train.conll.xz
    description: "LitBank (Bamman et al. 2020), CC BY 4.0, from github.com/dbamman/litbank: the documents of fold 0, joined and compressed with xz."
  - dest: assets/litbank/dev.conll.xz
    description: "LitBank (Bamman et al. 2020), CC BY 4.0, from github.com/dbamman/litbank: the documents of fold 0, joined and compressed with xz."
  - dest: assets/litbank/test.conll.xz
    description: "LitBank (Bamman et al. 2020), CC BY 4.0, from github.com/dbamman/litbank: the documents of fold 0, joined and compressed with xz."
  - dest: assets/poleval/nkjp-nested-simplified-v2.iob.xz
    description: "NKJP (Przepiórkowski et al. 2012) and PolEval 2018 (Wawer and Małek 2018), for research, from github.com/CLARIN-PL/PolDeepNer. Compress them with xz."
  - dest: assets/poleval/POLEVAL-NER_GOLD.json.xz
    description: "NKJP (Przepiórkowski et al. 2012) and PolEval 2018 (Wawer and Małek 2018), for research, from github.com/CLARIN-PL/PolDeepNer. Compress them with xz."

workflows:
  demo: [train-demo, predict-demo]
  ner: [convert-ner, train-ner, evaluate-ner, package-ner]
  chunk: [convert-chunk, train-chunk, evaluate-chunk, package-chunk]
  pos: [convert-pos, train-pos, evaluate-pos, package-pos]
  textcat: [convert-textcat, train-textcat, evaluate-textcat, package-textcat]
  srl: [convert-srl, train-srl, evaluate-srl, package-srl]
  pair: [convert-pair, train-pair, evaluate-pair]
  qa: [convert-qa, train-qa, evaluate-qa]
  coref: [convert-coref, train-coref, evaluate-coref]
  spancat: [convert-spancat, train-spancat, evaluate-spancat]
  own: [convert-own-train, convert-own-dev, convert-own-test, configure-own, train-own, evaluate-own, package-own]
  domain: [convert-own-train, convert-own-dev, convert-own-test, configure-own, vectors-domain, lm-domain, train-domain, evaluate-domain, package-domain]
  language: [convert-own-train, convert-own-dev, convert-own-test, vectors-domain, lm-language, train-language, evaluate-language, package-language]
  embeddings: [evaluate-vectors, plot-vectors, bias-vectors]
  benchmark: [time-against-flair]
  picture: [draw-picture]

commands:
  - name: train-demo
    help: "Train a small tagger on a model-labelled sample, with no download."
    script:
      - >-
        python -m spacy train ../configs/ner.cfg -o out/demo --gpu-id ${vars.gpu}
        --paths.train demo/train.conll --paths.dev demo/dev.conll
        --training.max_steps 150 --training.eval_frequency 50 --training.batcher.size 200
    deps: [../configs/ner.cfg, demo/train.conll, demo/dev.conll]
    outputs: [out/demo/model-last]

  - name: predict-demo
    help: "Print that tagger's entities for new text."
    script: ["python demo/predict.py out/demo/model-last"]
    deps: [out/demo/model-last]
    no_skip: true

  - name: convert-ner
    help: "Split and convert WNUT-17."
    script: ["python corpora.py wnut17 '${vars.data}' out/corpus/wnut17"]
    deps: ["${vars.data}/wnut17/wnut17train.conll", "${vars.data}/wnut17/emerging.dev.conll", "${vars.data}/wnut17/emerging.test.annotated"]
    outputs: [out/corpus/wnut17]

  - name: train-ner
    help: "Train the `ner` pipeline."
    script:
      - >-
        python -m spacy train ../configs/ner.cfg -o out/ner --gpu-id ${vars.gpu}
        --paths.train out/corpus/wnut17/train.spacy --paths.dev out/corpus/wnut17/dev.spacy
        --paths.vectors '${vars.vectors}' --paths.lm '${vars.lm}' ${vars.train_options}
    deps: [../configs/ner.cfg, out/corpus/wnut17]
    outputs: [out/ner/model-best]

  - name: evaluate-ner
    help: "Score it on the test part."
    script:
      - >-
        python -m spacy evaluate out/ner/model-best out/corpus/wnut17/test.spacy
        --gold-preproc --gpu-id ${vars.gpu} -o out/ner/scores.json
    deps: [out/ner/model-best, out/corpus/wnut17]
    outputs: [out/ner/scores.json]

  - name: package-ner
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/ner/model-best out
        --name ctxemb_ner --version ${vars.version} --build wheel --force
    deps: [out/ner/model-best]
    outputs: ["out/en_ctxemb_ner-${vars.version}/dist"]

  - name: convert-chunk
    help: "Split and convert CoNLL-2000."
    script: ["python corpora.py conll2000 '${vars.data}' out/corpus/conll2000"]
    deps: ["${vars.data}/conll2000/train.txt", "${vars.data}/conll2000/test.txt"]
    outputs: [out/corpus/conll2000]

  - name: train-chunk
    help: "Train the `chunk` pipeline."
    script:
      - >-
        python -m spacy train ../configs/chunk.cfg -o out/chunk --gpu-id ${vars.gpu}
        --paths.train out/corpus/conll2000/train.spacy --paths.dev out/corpus/conll2000/dev.spacy
        --paths.vectors '${vars.vectors}' --paths.lm '${vars.lm}' ${vars.train_options}
    deps: [../configs/chunk.cfg, out/corpus/conll2000]
    outputs: [out/chunk/model-best]

  - name: evaluate-chunk
    help: "Score it on the test part."
    script:
      - >-
        python -m spacy evaluate out/chunk/model-best out/corpus/conll2000/test.spacy
        --gold-preproc --gpu-id ${vars.gpu} -o out/chunk/scores.json
    deps: [out/chunk/model-best, out/corpus/conll2000]
    outputs: [out/chunk/scores.json]

  - name: package-chunk
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/chunk/model-best out
        --name ctxemb_chunk --version ${vars.version} --build wheel --force
    deps: [out/chunk/model-best]
    outputs: ["out/en_ctxemb_chunk-${vars.version}/dist"]

  - name: convert-pos
    help: "Split and convert EWT."
    script: ["python corpora.py ewt '${vars.data}' out/corpus/ewt"]
    deps: ["${vars.data}/ewt/en_ewt-ud-train.conllu", "${vars.data}/ewt/en_ewt-ud-dev.conllu", "${vars.data}/ewt/en_ewt-ud-test.conllu"]
    outputs: [out/corpus/ewt]

  - name: train-pos
    help: "Train the `pos` pipeline."
    script:
      - >-
        python -m spacy train ../configs/pos.cfg -o out/pos --gpu-id ${vars.gpu}
        --paths.train out/corpus/ewt/train.spacy --paths.dev out/corpus/ewt/dev.spacy
        --paths.vectors '${vars.vectors}' --paths.lm '${vars.lm}' ${vars.train_options}
    deps: [../configs/pos.cfg, out/corpus/ewt]
    outputs: [out/pos/model-best]

  - name: evaluate-pos
    help: "Score it on the test part."
    script:
      - >-
        python -m spacy evaluate out/pos/model-best out/corpus/ewt/test.spacy
        --gold-preproc --gpu-id ${vars.gpu} -o out/pos/scores.json
    deps: [out/pos/model-best, out/corpus/ewt]
    outputs: [out/pos/scores.json]

  - name: package-pos
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/pos/model-best out
        --name ctxemb_pos --version ${vars.version} --build wheel --force
    deps: [out/pos/model-best]
    outputs: ["out/en_ctxemb_pos-${vars.version}/dist"]

  - name: convert-textcat
    help: "Split and convert TREC."
    script: ["python corpora.py trec '${vars.data}' out/corpus/trec"]
    deps: ["${vars.data}/trec/TREC.train", "${vars.data}/trec/TREC.test"]
    outputs: [out/corpus/trec]

  - name: train-textcat
    help: "Train the `textcat` pipeline."
    script:
      - >-
        python -m spacy train ../configs/textcat.cfg -o out/textcat --gpu-id ${vars.gpu}
        --paths.train out/corpus/trec/train.spacy --paths.dev out/corpus/trec/dev.spacy
        --paths.vectors '${vars.vectors}' --paths.lm '${vars.lm}' ${vars.train_options}
    deps: [../configs/textcat.cfg, out/corpus/trec]
    outputs: [out/textcat/model-best]

  - name: evaluate-textcat
    help: "Score it on the test part."
    script:
      - >-
        python -m spacy evaluate out/textcat/model-best out/corpus/trec/test.spacy
        --gold-preproc --gpu-id ${vars.gpu} -o out/textcat/scores.json
    deps: [out/textcat/model-best, out/corpus/trec]
    outputs: [out/textcat/scores.json]

  - name: package-textcat
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/textcat/model-best out
        --name ctxemb_textcat --version ${vars.version} --build wheel --force
    deps: [out/textcat/model-best]
    outputs: ["out/en_ctxemb_textcat-${vars.version}/dist"]

  - name: convert-srl
    help: "Split and convert Universal Propositions."
    script: ["python corpora.py up-ewt '${vars.data}' out/corpus/up-ewt"]
    deps: ["${vars.data}/up-ewt/en_ewt-up-test.conllu", "${vars.data}/up-ewt/en_ewt-up-dev.conllu"]
    outputs: [out/corpus/up-ewt]

  - name: train-srl
    help: "Train the `srl` pipeline."
    script:
      - >-
        python -m spacy train ../configs/srl.cfg -o out/srl --gpu-id ${vars.gpu}
        --paths.train out/corpus/up-ewt/train.spacy --paths.dev out/corpus/up-ewt/dev.spacy
        --paths.vectors '${vars.vectors}' --paths.lm '${vars.lm}' ${vars.train_options}
    deps: [../configs/srl.cfg, out/corpus/up-ewt]
    outputs: [out/srl/model-best]

  - name: evaluate-srl
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/srl/model-best out/corpus/up-ewt/test.spacy out/srl/scores.json --gpu-id ${vars.gpu}"
    deps: [out/srl/model-best, out/corpus/up-ewt]
    outputs: [out/srl/scores.json]

  - name: package-srl
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/srl/model-best out
        --name ctxemb_srl --version ${vars.version} --build wheel --force
    deps: [out/srl/model-best]
    outputs: ["out/en_ctxemb_srl-${vars.version}/dist"]

  - name: convert-pair
    help: "Split and convert SNLI."
    script: ["python corpora.py snli '${vars.data}' out/corpus/snli"]
    deps: ["${vars.data}/snli/train.jsonl.xz", "${vars.data}/snli/dev.jsonl.xz", "${vars.data}/snli/test.jsonl.xz"]
    outputs: [out/corpus/snli]

  - name: train-pair
    help: "Train the `pair` pipeline, with the preset `preset`."
    script:
      - >-
        python -m spacy_ctxemb train out/corpus/snli/train.spacy --dev out/corpus/snli/dev.spacy
        --task pair --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/pair/model-best --force
    deps: [out/corpus/snli]
    outputs: [out/pair/model-best]

  - name: evaluate-pair
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/pair/model-best out/corpus/snli/test.spacy out/pair/scores.json --gpu-id ${vars.gpu}"
    deps: [out/pair/model-best, out/corpus/snli]
    outputs: [out/pair/scores.json]

  - name: convert-qa
    help: "Split and convert SQuAD."
    script: ["python corpora.py squad '${vars.data}' out/corpus/squad"]
    deps: ["${vars.data}/squad/train.json.xz", "${vars.data}/squad/dev.json.xz"]
    outputs: [out/corpus/squad]

  - name: train-qa
    help: "Train the `qa` pipeline, with the preset `preset`."
    script:
      - >-
        python -m spacy_ctxemb train out/corpus/squad/train.spacy --dev out/corpus/squad/dev.spacy
        --task qa --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/qa/model-best --force
    deps: [out/corpus/squad]
    outputs: [out/qa/model-best]

  - name: evaluate-qa
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/qa/model-best out/corpus/squad/test.spacy out/qa/scores.json --gpu-id ${vars.gpu}"
    deps: [out/qa/model-best, out/corpus/squad]
    outputs: [out/qa/scores.json]

  - name: convert-coref
    help: "Split and convert LitBank."
    script: ["python corpora.py litbank '${vars.data}' out/corpus/litbank"]
    deps: ["${vars.data}/litbank/train.conll.xz", "${vars.data}/litbank/dev.conll.xz", "${vars.data}/litbank/test.conll.xz"]
    outputs: [out/corpus/litbank]

  - name: train-coref
    help: "Train the `coref` pipeline, with the preset `preset`."
    script:
      - >-
        python -m spacy_ctxemb train out/corpus/litbank/train.spacy --dev out/corpus/litbank/dev.spacy
        --task coref --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/coref/model-best --force
    deps: [out/corpus/litbank]
    outputs: [out/coref/model-best]

  - name: evaluate-coref
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/coref/model-best out/corpus/litbank/test.spacy out/coref/scores.json --gpu-id ${vars.gpu}"
    deps: [out/coref/model-best, out/corpus/litbank]
    outputs: [out/coref/scores.json]

  - name: convert-spancat
    help: "Split and convert PolEval 2018."
    script: ["python corpora.py poleval '${vars.data}' out/corpus/poleval"]
    deps: ["${vars.data}/poleval/nkjp-nested-simplified-v2.iob.xz", "${vars.data}/poleval/POLEVAL-NER_GOLD.json.xz"]
    outputs: [out/corpus/poleval]

  - name: train-spancat
    help: "Train the `spancat` pipeline, with the preset `preset`."
    script:
      - >-
        python -m spacy_ctxemb train out/corpus/poleval/train.spacy --dev out/corpus/poleval/dev.spacy
        --task spancat --lang pl --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/spancat/model-best --force
    deps: [out/corpus/poleval]
    outputs: [out/spancat/model-best]

  - name: evaluate-spancat
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/spancat/model-best out/corpus/poleval/test.spacy out/spancat/scores.json --gpu-id ${vars.gpu}"
    deps: [out/spancat/model-best, out/corpus/poleval]
    outputs: [out/spancat/scores.json]

  - name: convert-own-train
    help: "Convert your `train` file."
    script:
      - "python -m spacy_ctxemb convert '${vars.train}' out/corpus/own/train.spacy --task ${vars.task} --lang ${vars.lang} --force ${vars.convert_options}"
    deps: ["${vars.train}"]
    outputs: [out/corpus/own/train.spacy]

  - name: convert-own-dev
    help: "Convert your `dev` file."
    script:
      - "python -m spacy_ctxemb convert '${vars.dev}' out/corpus/own/dev.spacy --task ${vars.task} --lang ${vars.lang} --force ${vars.convert_options}"
    deps: ["${vars.dev}"]
    outputs: [out/corpus/own/dev.spacy]

  - name: convert-own-test
    help: "Convert your `test` file."
    script:
      - "python -m spacy_ctxemb convert '${vars.test}' out/corpus/own/test.spacy --task ${vars.task} --lang ${vars.lang} --force ${vars.convert_options}"
    deps: ["${vars.test}"]
    outputs: [out/corpus/own/test.spacy]

  - name: configure-own
    help: "Write a config for your task and language."
    script:
      - "python -m spacy_ctxemb init-config out/own.cfg --task ${vars.task} --lang ${vars.lang} --force"
    outputs: [out/own.cfg]

  - name: train-own
    help: "Train the `own` pipeline."
    script:
      - >-
        python -m spacy train out/own.cfg -o out/own --gpu-id ${vars.gpu}
        --paths.train out/corpus/own/train.spacy --paths.dev out/corpus/own/dev.spacy
        --paths.vectors '${vars.vectors}' --paths.lm '${vars.lm}' ${vars.train_options}
    deps: [out/own.cfg, out/corpus/own]
    outputs: [out/own/model-best]

  - name: evaluate-own
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/own/model-best out/corpus/own/test.spacy out/own/scores.json --gpu-id ${vars.gpu}"
    deps: [out/own/model-best, out/corpus/own]
    outputs: [out/own/scores.json]

  - name: package-own
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/own/model-best out
        --name ctxemb_own --version ${vars.version} --build wheel --force
    deps: [out/own/model-best]
    outputs: ["out/${vars.lang}_ctxemb_own-${vars.version}/dist"]

  - name: vectors-domain
    help: "Train subword vectors on your text."
    script:
      - "python -m spacy_ctxemb vectors train '${vars.text}' --method subword --lang ${vars.lang} -o out/vectors --force"
    deps: ["${vars.text}"]
    outputs: [out/vectors]

  - name: lm-domain
    help: "Adapt the language model to your text."
    script:
      - >-
        python -m spacy_ctxemb pretrain flair '${vars.text}' --init-from '${vars.lm}'
        --lang ${vars.lang} --gpu-id ${vars.gpu} -o out/lm --force
    deps: ["${vars.text}"]
    outputs: [out/lm/model.safetensors]

  - name: train-domain
    help: "Train the `domain` pipeline."
    script:
      - >-
        python -m spacy train out/own.cfg -o out/domain --gpu-id ${vars.gpu}
        --paths.train out/corpus/own/train.spacy --paths.dev out/corpus/own/dev.spacy
        --paths.vectors 'out/vectors' --paths.lm 'out/lm' ${vars.train_options}
    deps: [out/own.cfg, out/corpus/own, out/vectors, out/lm/model.safetensors]
    outputs: [out/domain/model-best]

  - name: evaluate-domain
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/domain/model-best out/corpus/own/test.spacy out/domain/scores.json --gpu-id ${vars.gpu}"
    deps: [out/domain/model-best, out/corpus/own]
    outputs: [out/domain/scores.json]

  - name: package-domain
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/domain/model-best out
        --name ctxemb_domain --version ${vars.version} --build wheel --force
    deps: [out/domain/model-best]
    outputs: ["out/${vars.lang}_ctxemb_domain-${vars.version}/dist"]

  - name: lm-language
    help: "Pretrain a language model on your text."
    script:
      - >-
        python -m spacy_ctxemb pretrain flair '${vars.text}' --max-hours ${vars.hours}
        --lang ${vars.lang} --gpu-id ${vars.gpu} -o out/new-lm --resume
    deps: ["${vars.text}"]
    outputs: [out/new-lm/model.safetensors]

  - name: train-language
    help: "Train the `language` pipeline."
    script:
      - "python -m spacy_ctxemb init-config out/language.cfg --task ${vars.task} --lang ${vars.lang} --lm out/new-lm --force"
      - >-
        python -m spacy train out/language.cfg -o out/language --gpu-id ${vars.gpu}
        --paths.train out/corpus/own/train.spacy --paths.dev out/corpus/own/dev.spacy
        --paths.vectors out/vectors ${vars.train_options}
    deps: [out/corpus/own, out/vectors, out/new-lm/model.safetensors]
    outputs: [out/language/model-best]

  - name: evaluate-language
    help: "Score it on the test part."
    script:
      - "python evaluate.py out/language/model-best out/corpus/own/test.spacy out/language/scores.json --gpu-id ${vars.gpu}"
    deps: [out/language/model-best, out/corpus/own]
    outputs: [out/language/scores.json]

  - name: package-language
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/language/model-best out
        --name ctxemb_language --version ${vars.version} --build wheel --force
    deps: [out/language/model-best]
    outputs: ["out/${vars.lang}_ctxemb_language-${vars.version}/dist"]

  - name: evaluate-vectors
    help: "Score `vectors` on similarity and analogies."
    script:
      - >-
        python -m spacy_ctxemb vectors evaluate '${vars.vectors}'
        --similarity '${vars.data}/lexical/wordsim353.tsv'
        --similarity '${vars.data}/lexical/simlex999.txt'
        --analogies '${vars.data}/lexical/questions-words.txt'
    deps: ["${vars.data}/lexical/questions-words.txt"]
    no_skip: true

  - name: plot-vectors
    help: "Draw countries with their capitals, and man-woman arrows."
    script:
      - "python -m spacy_ctxemb vectors plot '${vars.vectors}' --pairs words/capitals.tsv -o out/capitals.svg --force"
      - "python -m spacy_ctxemb vectors plot '${vars.vectors}' --pairs words/man-woman.tsv -o out/man-woman.svg --force"
    deps: [words/capitals.tsv, words/man-woman.tsv]
    outputs: [out/capitals.svg, out/man-woman.svg]

  - name: bias-vectors
    help: "List the direct bias of professions, and she-he analogies."
    script:
      - >-
        python -m spacy_ctxemb vectors bias '${vars.vectors}'
        --pairs '${vars.data}/lexical/definitional_pairs.json'
        --words '${vars.data}/lexical/professions.json'
        --specific '${vars.data}/lexical/gender_specific_seed.json'
    deps: ["${vars.data}/lexical/professions.json"]
    no_skip: true

  - name: time-against-flair
    help: "Time this library beside Flair. It needs the extra `dev`."
    script:
      - "python -m benchmark '${vars.data}/ewt/en_ewt-ud-train.conllu' --gpu-id ${vars.gpu}"
    deps: ["${vars.data}/ewt/en_ewt-ud-train.conllu"]
    no_skip: true

  - name: draw-picture
    help: "Draw accuracy against speed for the README, from the files in `results/`."
    script: ["python picture.py"]
    deps: [picture.py]
    no_skip: true
