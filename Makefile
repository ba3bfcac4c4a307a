PYTHON ?= python3
BIN := .venv/bin
CINGS := $(BIN)/python run.py
QUICK := runs/quickstart
VLM := runs/quickstart-vlm
RAG := runs/quickstart-rag
READER := HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: install quickstart quickstart-vlm quickstart-rag test test-gpu lint

install: .venv/installed

# FastAPI and Uvicorn are for `transformers serve`.
.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[vision,documents,judge]' fastapi uvicorn
	touch $@

.venv/installed-dev: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch .venv/installed $@

# Audits a model before and after the recipe for retrieval, on questions about invented facts.
# A second `make quickstart` does only what the first left undone.
quickstart: $(QUICK)/untrained/report.html $(QUICK)/cings/report.html
	$(CINGS) compare $(^D) --out $(QUICK)
	@echo "The audit of the trained model: $(QUICK)/cings/report.html"

AUDIT = test --config configs/text_audit.yaml --model.max_new_tokens 32
AUDIT_FACTS = $(AUDIT) --data.path $(QUICK)/data/unseen.jsonl --data.sample 48 --overwrite

$(QUICK)/data/rag.jsonl: | install
	$(CINGS) synthesize facts --out $(@D) --overwrite
	$(CINGS) synthesize rag --data $(@D)/train.jsonl --out $(@D)

$(QUICK)/untrained/report.html: | $(QUICK)/data/rag.jsonl
	$(CINGS) $(AUDIT_FACTS) --model.pretrained $(READER) --trainer.default_root_dir $(@D)

$(QUICK)/cings/report.html: | $(QUICK)/cings/export
	$(CINGS) $(AUDIT_FACTS) --model.pretrained $(@D)/export

# So few rows need small steps. The held-out ones only set how readily the model refuses.
$(QUICK)/cings/export: | $(QUICK)/data/rag.jsonl
	$(CINGS) fit --config configs/text_rag.yaml --data.path $(QUICK)/data/rag.jsonl \
		--data.global_batch_size 10 --data.validation_size 100 --trainer.limit_val_batches 0 \
		--audit false --trainer.enable_checkpointing false --trainer.default_root_dir $(@D)

# Both stages, with OpenAI's CLIP ViT-B/32 on a backbone that is trained with CInGS. So few steps
# need higher rates than the paper's. The control run is shown the wrong images.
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

$(VLM)/backbone/export: | install
	$(CINGS) synthesize facts --out $(VLM)/facts --overwrite
	$(CINGS) fit --config configs/text_cings.yaml --config configs/models/smollm2_135m.yaml \
		--data.path $(VLM)/facts/train.jsonl --trainer.max_epochs 1 \
		--trainer.enable_checkpointing false --trainer.default_root_dir $(@D)

$(VLM)/pretrain/export: | $(VLM)/data/test.json $(VLM)/backbone/export
	$(CINGS) fit --config configs/vlm_pretrain.yaml $(SHAPES) $(BRIEFLY) \
		--model.pretrained $(VLM)/backbone/export \
		--model.vision_tower ViT-B-32-quickgelu --model.learning_rate 1e-2 \
		--data.path $(VLM)/data/captions.json --trainer.default_root_dir $(@D)

$(VLM)/finetune/export: | $(VLM)/pretrain/export
	$(CINGS) fit --config configs/vlm_finetune.yaml $(SHAPES) $(BRIEFLY) \
		--model.pretrained $(VLM)/pretrain/export --model.learning_rate 1e-4 \
		--data.path $(VLM)/data/conversations.json --trainer.default_root_dir $(@D)

# From documents to a served model. The documents are this manual, unless you set DOCS.
DOCS ?= docs
PORT ?= 8642
WRITER := HuggingFaceTB/SmolLM2-360M-Instruct
CHUNKS := --corpus $(DOCS) --chunk_tokens 96
# A server, for as long as the rest of its shell command runs.
serving = $(BIN)/transformers serve $(1) --host 127.0.0.1 --port $(PORT) --dtype float32 \
	> $(RAG)/server.log 2>&1 & trap "kill $$!" EXIT; \
	curl --silent --fail --retry 300 --retry-delay 1 --retry-connrefused --output /dev/null \
		http://127.0.0.1:$(PORT)/health || { cat $(RAG)/server.log; exit 1; }
ASKED := <document>Ana built Zed in 1901.</document> Who built Zed?
AUDIT_DOCS = $(AUDIT) --data.path $(RAG)/data/test.jsonl --data.corpus $(RAG)/data/questions.jsonl

quickstart-rag: $(RAG)/merged
	$(CINGS) $(AUDIT_DOCS) --model.pretrained $(READER) --trainer.default_root_dir $(RAG)/base
	$(CINGS) $(AUDIT_DOCS) --model.pretrained $(RAG)/tuned/export
	$(CINGS) compare $(RAG)/base $(RAG)/tuned --out $(RAG)
	$(call serving,$<); \
	curl --silent --show-error --write-out '\n' http://127.0.0.1:$(PORT)/v1/chat/completions \
		--header 'Content-Type: application/json' --data \
		'{"model": "$<", "max_tokens": 32, "messages": [{"role": "user", "content": "$(ASKED)"}]}'

$(RAG)/data/questions.jsonl: | install
	mkdir -p $(@D)
	$(call serving,$(WRITER)); \
	$(CINGS) synthesize questions $(CHUNKS) --limit 24 --out $(@D) --judge.model $(WRITER) \
		--judge.base_url http://127.0.0.1:$(PORT)/v1 --judge.max_tokens 96 --judge.attempts 1 \
		--judge.concurrency 1

$(RAG)/data/rag.jsonl: | $(RAG)/data/questions.jsonl
	$(CINGS) split --data $(@D)/questions.jsonl --out $(@D)
	$(CINGS) synthesize rag --data $(@D)/train.jsonl $(CHUNKS) --out $(@D)

$(RAG)/tuned/export: | $(RAG)/data/rag.jsonl
	$(CINGS) fit --config configs/text_rag.yaml --config configs/lora.yaml --model.learning_rate 1e-3 \
		--model.pretrained $(READER) --data.path $(RAG)/data/rag.jsonl --data.global_batch_size 8 \
		--model.max_new_tokens 32 --trainer.enable_checkpointing false --trainer.default_root_dir $(@D)

$(RAG)/merged: | $(RAG)/tuned/export
	$(CINGS) export --model $(RAG)/tuned/export --out $@

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

# It installs nothing, since a GPU node may have no network. Without .venv, it uses $(PYTHON).
test-gpu:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
