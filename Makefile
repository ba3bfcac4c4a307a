PYTHON ?= python3
BIN := .venv/bin
CINGS := $(BIN)/python run.py
QUICK := runs/quickstart

.PHONY: install quickstart test lint

install: .venv/installed

.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# A second `make quickstart` does only what the first left undone.
quickstart: $(QUICK)/standard/export $(QUICK)/cings/export
	for run in standard cings; do for rows in unseen conflict; do \
		$(CINGS) test --config configs/text_eval.yaml --model.pretrained $(QUICK)/$$run/export \
			--data.path $(QUICK)/data/$$rows.jsonl --model.max_new_tokens 24 || exit; \
	done; done
	$(CINGS) compare $(QUICK)/standard $(QUICK)/cings --out $(QUICK)

$(QUICK)/data/train.jsonl: | install
	$(CINGS) synthesize facts --out $(@D)

$(QUICK)/%/export: | $(QUICK)/data/train.jsonl install
	$(CINGS) fit --config configs/text_$*.yaml --config configs/models/smollm2_135m.yaml \
		--data.path $(QUICK)/data/train.jsonl --trainer.max_epochs 1 \
		--trainer.enable_checkpointing false --trainer.default_root_dir $(@D)

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
