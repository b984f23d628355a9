title: "spacy-ctxemb workflows"
description: |
  Workflows to copy, each from your files to a trained pipeline and its wheel. Run them in this
  folder, after `pip install build "..[train,vectors,plot]"`. Variables follow the dot, which names
  the folder, and spaCy ignores a misspelt one. The samples in `demo/` are model-labelled.

  ```sh
  python -m spacy project run demo
  python -m spacy project run entities . --vars.train demo/train.conll
  python -m spacy project run classes . --vars.train demo/tickets.csv
  python -m spacy project run intents . --vars.train demo/nlu.yml
  python -m spacy project run domain . --vars.text notes.txt --vars.train a.conll --vars.dev b.conll --vars.test c.conll
  ```

  | Workflow | Does |
  |---|---|
  | `demo` | Trains a small tagger with no download, and prints its entities for new text. |
  | `entities`, `classes`, `intents` | Run `ctxemb train` on the file `train`, which prints scores on a held-out part of it. |
  | `own` | Runs `spacy train` on a config for any `task`, with your `train`, `dev` and `test` files. |
  | `domain` | The same, after it has adapted the language model and trained word vectors on your `text`. |
  | `language` | The same, with a language model that it pretrains from nothing. |

  A workflow leaves its pipeline in `out/NAME/model-best`, any test scores in `out/NAME/scores.json`
  and its wheel in `out/LANG_ctxemb_NAME-VERSION/dist`. A step is skipped unless its command or its
  input has changed, or you pass `--force`. A step that runs again replaces its output.

  | Variable | Default | Meaning |
  |---|---|---|
  | `train`, `dev`, `test` | `own/train.conll` and so on | Your labelled files. |
  | `task`, `lang` | `ner`, `en` | What they hold. |
  | `preset` | `balanced` | The model of the steps that run `ctxemb train`. |
  | `vectors`, `lm` | None, `en-small` | For `spacy train`: a pipeline with static vectors, and the language model. |
  | `text` | `own/text` | Your raw text, a file or a folder. |
  | `hours` | 1 | The time for `language`'s pretraining. |
  | `name`, `version` | `own`, `0.0.0` | The NAME of `own`'s pipeline, and the version of every wheel. |
  | `gpu` | -1 | The GPU's number. |
  | `data` | `assets` | The folder of the public corpora. |
  | `convert_options`, `train_options` | | More for `ctxemb convert` and for training, such as `" --column 3"`. Begin the value with a space, or it is taken for an option of `spacy project`. |

  `language` goes on after an interruption; to start it anew, delete `out/new-lm`. **A language model
  can memorise private text**, and the packaged pipeline holds it. Until the run is complete, the
  model's folder also has a copy of the text itself.

  The commands from `ner` to `spancat` run these same steps on a public corpus of their task, as in
  `python -m spacy project run ner . --vars.vectors en_core_web_lg`. First run
  `python -m spacy project assets`. The checksums are those of the files behind the manual's figures;
  the downloads themselves have not been tried. For licensed corpora such as CoNLL-03, OntoNotes or
  the WSJ, use `own`.

vars:
  train: "own/train.conll"
  dev: "own/dev.conll"
  test: "own/test.conll"
  task: "ner"
  lang: "en"
  preset: "balanced"
  vectors: "null"
  lm: "en-small"
  text: "own/text"
  hours: 1.0
  name: "own"
  version: "0.0.0"
  gpu: -1
  data: "assets"
  convert_options: ""
  train_options: ""
  # The variables that public.py gives to the steps that it runs.
  passed_on: >-
    --vars.preset ${vars.preset} --vars.vectors '${vars.vectors}' --vars.lm '${vars.lm}'
    --vars.version ${vars.version} --vars.gpu ${vars.gpu} --vars.train_options ' ${vars.train_options}'

directories: ["assets", "out"]

workflows:
  demo: [train-demo, predict-demo]
  entities: [train-entities, package-entities]
  classes: [train-classes, package-classes]
  intents: [train-intents, package-intents]
  own: [convert-train, convert-dev, convert-test, train-config, evaluate, package]
  domain: [convert-train, convert-dev, convert-test, train-vectors, adapt-lm, train-domain, package-domain]
  language: [convert-train, convert-dev, convert-test, train-vectors, pretrain-lm, train-language, package-language]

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

  - name: train-entities
    help: "Train an entity tagger on `train`."
    script:
      - >-
        python -m spacy_ctxemb train '${vars.train}' --task ner --lang ${vars.lang}
        --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/entities/model-best --force
        ${vars.train_options}
    deps: ["${vars.train}"]
    outputs: [out/entities/model-best]

  - name: package-entities
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/entities/model-best out
        --name ctxemb_entities --version ${vars.version} --build wheel --force
    deps: ["out/entities/model-best"]
    outputs: ["out/${vars.lang}_ctxemb_entities-${vars.version}/dist"]

  - name: train-classes
    help: "Train a text classifier on `train`."
    script:
      - >-
        python -m spacy_ctxemb train '${vars.train}' --task textcat --lang ${vars.lang}
        --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/classes/model-best --force
        ${vars.train_options}
    deps: ["${vars.train}"]
    outputs: [out/classes/model-best]

  - name: package-classes
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/classes/model-best out
        --name ctxemb_classes --version ${vars.version} --build wheel --force
    deps: ["out/classes/model-best"]
    outputs: ["out/${vars.lang}_ctxemb_classes-${vars.version}/dist"]

  - name: train-intents
    help: "Train a model of intents and slots on `train`."
    script:
      - >-
        python -m spacy_ctxemb train '${vars.train}' --task intent --lang ${vars.lang}
        --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/intents/model-best --force
        ${vars.train_options}
    deps: ["${vars.train}"]
    outputs: [out/intents/model-best]

  - name: package-intents
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/intents/model-best out
        --name ctxemb_intents --version ${vars.version} --build wheel --force
    deps: ["out/intents/model-best"]
    outputs: ["out/${vars.lang}_ctxemb_intents-${vars.version}/dist"]

  - name: convert-train
    help: "Convert your `train` file."
    script:
      - >-
        python -m spacy_ctxemb convert '${vars.train}' out/corpus/${vars.name}/train.spacy
        --task ${vars.task} --lang ${vars.lang} --force ${vars.convert_options}
    deps: ["${vars.train}"]
    outputs: ["out/corpus/${vars.name}/train.spacy"]

  - name: convert-dev
    help: "Convert your `dev` file."
    script:
      - >-
        python -m spacy_ctxemb convert '${vars.dev}' out/corpus/${vars.name}/dev.spacy
        --task ${vars.task} --lang ${vars.lang} --force ${vars.convert_options}
    deps: ["${vars.dev}"]
    outputs: ["out/corpus/${vars.name}/dev.spacy"]

  - name: convert-test
    help: "Convert your `test` file."
    script:
      - >-
        python -m spacy_ctxemb convert '${vars.test}' out/corpus/${vars.name}/test.spacy
        --task ${vars.task} --lang ${vars.lang} --force ${vars.convert_options}
    deps: ["${vars.test}"]
    outputs: ["out/corpus/${vars.name}/test.spacy"]

  - name: train-config
    help: "Write a config for your task and language, and train it."
    script:
      - >-
        python -m spacy_ctxemb init-config out/${vars.name}.cfg
        --task ${vars.task} --lang ${vars.lang} --force
      - >-
        python -m spacy train out/${vars.name}.cfg -o out/${vars.name} --gpu-id ${vars.gpu}
        --paths.train out/corpus/${vars.name}/train.spacy --paths.dev out/corpus/${vars.name}/dev.spacy
        --paths.vectors '${vars.vectors}' --paths.lm '${vars.lm}' ${vars.train_options}
    deps: ["out/corpus/${vars.name}"]
    outputs: ["out/${vars.name}/model-best"]

  - name: train-preset
    help: "Train `preset` on the converted files, in place of that config."
    script:
      - >-
        python -m spacy_ctxemb train out/corpus/${vars.name}/train.spacy
        --dev out/corpus/${vars.name}/dev.spacy --task ${vars.task} --lang ${vars.lang}
        --preset ${vars.preset} --gpu-id ${vars.gpu} --output out/${vars.name}/model-best --force
    deps: ["out/corpus/${vars.name}"]
    outputs: ["out/${vars.name}/model-best"]

  - name: evaluate
    help: "Score it on the test part."
    script:
      - >-
        python evaluate.py out/${vars.name}/model-best out/corpus/${vars.name}/test.spacy
        out/${vars.name}/scores.json --gpu-id ${vars.gpu}
    deps: ["out/${vars.name}/model-best", "out/corpus/${vars.name}"]
    outputs: ["out/${vars.name}/scores.json"]

  - name: package
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/${vars.name}/model-best out
        --name ctxemb_${vars.name} --version ${vars.version} --build wheel --force
    deps: ["out/${vars.name}/model-best"]
    outputs: ["out/${vars.lang}_ctxemb_${vars.name}-${vars.version}/dist"]

  - name: train-vectors
    help: "Train subword vectors on your text."
    script:
      - "python -m spacy_ctxemb vectors train '${vars.text}' --method subword --lang ${vars.lang} -o out/vectors --force"
    deps: ["${vars.text}"]
    outputs: [out/vectors]

  - name: adapt-lm
    help: "Adapt the language model to your text."
    script:
      - >-
        python -m spacy_ctxemb pretrain flair '${vars.text}' --init-from '${vars.lm}'
        --lang ${vars.lang} --gpu-id ${vars.gpu} -o out/lm --force
    deps: ["${vars.text}"]
    outputs: [out/lm/model.safetensors]

  - name: train-domain
    help: "Train over that model and those vectors, and score the test part."
    script:
      - >-
        python -m spacy_ctxemb init-config out/domain.cfg
        --task ${vars.task} --lang ${vars.lang} --force
      - >-
        python -m spacy train out/domain.cfg -o out/domain --gpu-id ${vars.gpu}
        --paths.train out/corpus/${vars.name}/train.spacy --paths.dev out/corpus/${vars.name}/dev.spacy
        --paths.vectors out/vectors --paths.lm out/lm ${vars.train_options}
      - >-
        python evaluate.py out/domain/model-best out/corpus/${vars.name}/test.spacy
        out/domain/scores.json --gpu-id ${vars.gpu}
    deps: ["out/corpus/${vars.name}", out/vectors, out/lm/model.safetensors]
    outputs: [out/domain/model-best, out/domain/scores.json]

  - name: package-domain
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/domain/model-best out
        --name ctxemb_domain --version ${vars.version} --build wheel --force
    deps: ["out/domain/model-best"]
    outputs: ["out/${vars.lang}_ctxemb_domain-${vars.version}/dist"]

  - name: pretrain-lm
    help: "Pretrain a language model on your text."
    script:
      - >-
        python -m spacy_ctxemb pretrain flair '${vars.text}' --max-hours ${vars.hours}
        --lang ${vars.lang} --gpu-id ${vars.gpu} -o out/new-lm --resume
    deps: ["${vars.text}"]
    outputs: [out/new-lm/model.safetensors]

  - name: train-language
    help: "Train over that model and those vectors, and score the test part."
    script:
      - >-
        python -m spacy_ctxemb init-config out/language.cfg
        --task ${vars.task} --lang ${vars.lang} --lm out/new-lm --force
      - >-
        python -m spacy train out/language.cfg -o out/language --gpu-id ${vars.gpu}
        --paths.train out/corpus/${vars.name}/train.spacy --paths.dev out/corpus/${vars.name}/dev.spacy
        --paths.vectors out/vectors ${vars.train_options}
      - >-
        python evaluate.py out/language/model-best out/corpus/${vars.name}/test.spacy
        out/language/scores.json --gpu-id ${vars.gpu}
    deps: ["out/corpus/${vars.name}", out/vectors, out/new-lm/model.safetensors]
    outputs: [out/language/model-best, out/language/scores.json]

  - name: package-language
    help: "Build its wheel."
    script:
      - >-
        python -m spacy package out/language/model-best out
        --name ctxemb_language --version ${vars.version} --build wheel --force
    deps: ["out/language/model-best"]
    outputs: ["out/${vars.lang}_ctxemb_language-${vars.version}/dist"]

  # A workflow cannot set variables, so public.py runs the steps above with each task's own.
  - name: ner
    help: "Entities, on WNUT-17."
    script: ["python public.py ner '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: chunk
    help: "Chunks, on CoNLL-2000."
    script: ["python public.py chunk '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: pos
    help: "Parts of speech, on EWT."
    script: ["python public.py pos '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: textcat
    help: "Classes, on TREC."
    script: ["python public.py textcat '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: srl
    help: "Semantic roles, on Universal Propositions."
    script: ["python public.py srl '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: pair
    help: "Pairs of texts, on SNLI."
    script: ["python public.py pair '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: qa
    help: "Questions, on SQuAD."
    script: ["python public.py qa '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: coref
    help: "Coreference, on LitBank."
    script: ["python public.py coref '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: spancat
    help: "Nested spans, on PolEval 2018."
    script: ["python public.py spancat '${vars.data}' ${vars.passed_on}"]
    no_skip: true

  - name: embeddings
    help: "Score `vectors` on similarity and analogies, plot them, and list their gender bias."
    script:
      - >-
        python -m spacy_ctxemb vectors evaluate '${vars.vectors}'
        --similarity '${vars.data}/lexical/wordsim353.tsv'
        --similarity '${vars.data}/lexical/simlex999.txt'
        --analogies '${vars.data}/lexical/questions-words.txt'
      - "python -m spacy_ctxemb vectors plot '${vars.vectors}' --pairs words/capitals.tsv -o out/capitals.svg --force"
      - "python -m spacy_ctxemb vectors plot '${vars.vectors}' --pairs words/man-woman.tsv -o out/man-woman.svg --force"
      - >-
        python -m spacy_ctxemb vectors bias '${vars.vectors}'
        --pairs '${vars.data}/lexical/definitional_pairs.json'
        --words '${vars.data}/lexical/professions.json'
        --specific '${vars.data}/lexical/gender_specific_seed.json'
    deps: ["${vars.data}/lexical/questions-words.txt", "${vars.data}/lexical/professions.json"]
    no_skip: true

  - name: benchmark
    help: "Time a tagger of Flair's published size beside plain torch, and Flair if it is installed."
    script: ["python measure.py gpu-flair --gpu-id ${vars.gpu}"]
    no_skip: true

  - name: picture
    help: "Draw the README's picture from the benchmarks' results."
    script: ["python measure.py picture"]
    no_skip: true

assets:
  - dest: assets/wnut17/wnut17train.conll
    checksum: "c213127d9438fb2c64fe0fabe8644489"
    url: "https://raw.githubusercontent.com/leondz/emerging_entities_17/master/wnut17train.conll"
    description: &wnut17 "WNUT-17 (Derczynski et al. 2017), CC BY 4.0"
  - dest: assets/wnut17/emerging.dev.conll
    checksum: "29ad3845ac26a060fa3eecce3eb6c0fb"
    url: "https://raw.githubusercontent.com/leondz/emerging_entities_17/master/emerging.dev.conll"
    description: *wnut17
  - dest: assets/wnut17/emerging.test.annotated
    checksum: "811aac4001facfa08a1b56ee0a9c094a"
    url: "https://raw.githubusercontent.com/leondz/emerging_entities_17/master/emerging.test.annotated"
    description: *wnut17
  - dest: assets/conll2000/train.txt
    checksum: "2e2f24e90e20fcb910ab2251b5ed8cd0"
    description: &conll2000 "CoNLL-2000 (Tjong Kim Sang and Buchholz 2000), for research. Copy it from NLTK's corpus `conll2000`."
  - dest: assets/conll2000/test.txt
    checksum: "56944df34be553b72a2a634e539a0951"
    description: *conll2000
  - dest: assets/ewt/en_ewt-ud-train.conllu
    checksum: "fa9865539033efcf99ea90f8b93d6646"
    description: &ewt "UD English EWT (Silveira et al. 2014), CC BY-SA 4.0, from github.com/UniversalDependencies/UD_English-EWT. Its releases differ."
  - dest: assets/ewt/en_ewt-ud-dev.conllu
    checksum: "cb1da95ff28a449cb9bc286c922e15e1"
    description: *ewt
  - dest: assets/ewt/en_ewt-ud-test.conllu
    checksum: "01630da0129f8600ef761dbcfd18b9e2"
    description: *ewt
  - dest: assets/trec/TREC.train
    checksum: "073462e3fcefaae31e00edb1f18d2d02"
    url: "https://raw.githubusercontent.com/harvardnlp/sent-conv-torch/master/data/raw/TREC.train"
    description: &trec "TREC (Li and Roth 2002), for research"
  - dest: assets/trec/TREC.test
    checksum: "323a3554401d86e650717e2d2f942589"
    url: "https://raw.githubusercontent.com/harvardnlp/sent-conv-torch/master/data/raw/TREC.test"
    description: *trec
  - dest: assets/up-ewt/en_ewt-up-dev.conllu
    checksum: "f6639df6060af4813e6dccc1596d58dc"
    url: "https://raw.githubusercontent.com/UniversalPropositions/UP-1.0/master/UP_English-EWT/en_ewt-up-dev.conllu"
    description: &up-ewt "Universal Propositions, CDLA Sharing 1.0"
  - dest: assets/up-ewt/en_ewt-up-test.conllu
    checksum: "05f33805555bd05f0d3abb3d1a4ffbeb"
    url: "https://raw.githubusercontent.com/UniversalPropositions/UP-1.0/master/UP_English-EWT/en_ewt-up-test.conllu"
    description: *up-ewt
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
    description: &lexical "Bolukbasi et al. 2016, MIT"
  - dest: assets/lexical/gender_specific_seed.json
    checksum: "87d7a1089bb28856c5ee36813c071cf3"
    url: "https://raw.githubusercontent.com/tolga-b/debiaswe/master/data/gender_specific_seed.json"
    description: *lexical
  - dest: assets/lexical/professions.json
    checksum: "fb0b3c288b76fad0e8b11e5d64727444"
    url: "https://raw.githubusercontent.com/tolga-b/debiaswe/master/data/professions.json"
    description: *lexical
  - dest: assets/snli/train.jsonl.xz
    description: &snli "SNLI (Bowman et al. 2015), CC BY-SA 4.0. Compress its files with xz; the manual used 24,495 training pairs."
  - dest: assets/snli/dev.jsonl.xz
    description: *snli
  - dest: assets/snli/test.jsonl.xz
    description: *snli
  - dest: assets/squad/train.json.xz
    description: &squad "SQuAD 1.1 (Rajpurkar et al. 2016), CC BY-SA 4.0. Compress its files with xz; the manual used 44 training articles."
  - dest: assets/squad/dev.json.xz
    description: *squad
  - dest: assets/litbank/train.conll.xz
    description: &litbank "LitBank (Bamman et al. 2020), CC BY 4.0, from github.com/dbamman/litbank: the documents of fold 0, joined and compressed with xz."
  - dest: assets/litbank/dev.conll.xz
    description: *litbank
  - dest: assets/litbank/test.conll.xz
    description: *litbank
  - dest: assets/poleval/nkjp-nested-simplified-v2.iob.xz
    description: &poleval "NKJP (Przepiórkowski et al. 2012) and PolEval 2018 (Wawer and Małek 2018), for research, from github.com/CLARIN-PL/PolDeepNer. Compress them with xz."
  - dest: assets/poleval/POLEVAL-NER_GOLD.json.xz
    description: *poleval
