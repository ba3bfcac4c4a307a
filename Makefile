PYTHON ?= python3
BIN := .venv/bin
CINGS := $(BIN)/python run.py
QUICK := runs/quickstart
VLM := runs/quickstart-vlm

.PHONY: install quickstart quickstart-vlm test-standard test-cings test test-gpu lint

install: .venv/installed

.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# The standard model has never seen CInGS's markers, so it gets an ordinary RAG prompt.
standard_PROMPT := --data.context_side input --data.answer_marker ''

# A second `make quickstart` does only what the first left undone.
quickstart: test-standard test-cings
	$(CINGS) compare $(QUICK)/standard $(QUICK)/cings --out $(QUICK)

test-standard test-cings: test-%: $(QUICK)/%/export
	for rows in unseen conflict; do \
		$(CINGS) test --config configs/text_eval.yaml --model.pretrained $< $($*_PROMPT) \
			--data.path $(QUICK)/data/$$rows.jsonl --model.max_new_tokens 24 || exit; \
	done

$(QUICK)/data/train.jsonl: | install
	$(CINGS) synthesize facts --out $(@D)

$(QUICK)/%/export: | $(QUICK)/data/train.jsonl install
	$(CINGS) fit --config configs/text_$*.yaml --config configs/models/smollm2_135m.yaml \
		--data.path $(QUICK)/data/train.jsonl --trainer.max_epochs 1 \
		--trainer.enable_checkpointing false --trainer.default_root_dir $(@D)

# Both stages, with OpenAI's CLIP ViT-B/32 on the quickstart's CInGS model. So few steps need higher
# rates than the paper's. The control run is shown the wrong images.
SHAPES = --data.images $(VLM)/data/images --model.max_new_tokens 8
BRIEFLY = --data.global_batch_size 4 --data.validation_size 16 --trainer.max_epochs 1 \
	--model.feature_cache $(VLM)/features --trainer.enable_checkpointing false
ASK = test --config configs/vlm_eval.yaml $(SHAPES) --model.pretrained $(VLM)/finetune/export \
	--data.path $(VLM)/data/test.json --data.name shapes

quickstart-vlm: $(VLM)/finetune/export
	$(CINGS) $(ASK)
	$(CINGS) $(ASK) --data.shuffle_images true --trainer.default_root_dir $(VLM)/shuffled
	$(CINGS) compare $(VLM)/shuffled $(VLM)/finetune --out $(VLM)

$(VLM)/data/test.json: | install
	$(CINGS) synthesize shapes --train_images 320 --out $(@D)

$(VLM)/pretrain/export: | $(VLM)/data/test.json $(QUICK)/cings/export
	$(CINGS) fit --config configs/vlm_pretrain.yaml $(SHAPES) $(BRIEFLY) \
		--model.pretrained $(QUICK)/cings/export \
		--model.vision_tower ViT-B-32-quickgelu --model.learning_rate 1e-2 \
		--data.path $(VLM)/data/captions.json --trainer.default_root_dir $(@D)

$(VLM)/finetune/export: | $(VLM)/pretrain/export
	$(CINGS) fit --config configs/vlm_finetune.yaml $(SHAPES) $(BRIEFLY) \
		--model.pretrained $(VLM)/pretrain/export --model.learning_rate 1e-4 \
		--data.path $(VLM)/data/conversations.json --trainer.default_root_dir $(@D)

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

# It installs nothing, since a GPU node may have no network. Without .venv, it uses $(PYTHON).
test-gpu:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
