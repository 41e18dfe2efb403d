PYTHON ?= python3
OUT ?= model_repository
QUESTIONS ?= ../shared/data/nq.jsonl ../shared/data/aws.jsonl
QUICK := $(addprefix tests/,conversation documents evaluation extractor files generator)
BIN := .venv/bin

.PHONY: run setup setup-dev engines bundle index serve lint test test-quick acceptance test-gpu check-plans bench configs default-id lock

# $(call quoted,VARIABLE) is its value as one shell word; $(call option,--flag,VARIABLE) is empty when unset.
quoted = '$(subst ','\'',$($(1)))'
option = $(if $($(2)),$(1) $(call quoted,$(2)))
BUILD = $(BIN)/rag-pipeline build $(strip \
	$(call option,--model,MODEL) $(call option,--revision,REVISION) $(call option,--target,TARGET) \
	$(call option,--precision,PRECISION) $(call option,--contract,CONTRACT) \
	$(call option,--calibration,CALIBRATION) $(call option,--calibration-cache,CALIBRATION_CACHE) \
	$(call option,--timing-cache,TIMING_CACHE) $(call option,--eval,EVAL) $(call option,--max-loss,MAX_LOSS) \
	$(call option,--tritonserver,TRITONSERVER) $(if $(FORCE),--force)) --out $(call quoted,OUT)

# One question that the documents answer, and one that they do not.
ASK = $(BIN)/rag-pipeline ask --context examples/documents --repository $(call quoted,OUT)
run: bundle
	$(ASK) "What is the yearly fee of the Household plan?"
	$(ASK) "Who founded the library?"

setup:
	@PYTHON=$(call quoted,PYTHON) sh scripts/setup.sh runtime

setup-dev:
	@PYTHON=$(call quoted,PYTHON) sh scripts/setup.sh dev

# `build` itself sees when nothing has changed.
engines: setup
	$(BUILD)

bundle: setup
	@test -e $(call quoted,OUT)/rag_t5/1/bundle || $(BUILD)

index: bundle
	$(if $(DOCUMENTS),,$(error Name a file or a folder, as in: make index DOCUMENTS=examples/documents))
	$(BIN)/rag-pipeline index $(call quoted,DOCUMENTS) --repository $(call quoted,OUT)

serve: bundle
	exec $(BIN)/rag-pipeline serve --repository $(call quoted,OUT) $(call option,--tritonserver,TRITONSERVER)

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-quick: setup-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m 'not (acceptance or gpu or built)' $(QUICK)

acceptance: setup-dev
	$(BIN)/pytest -m acceptance -s

test-gpu: setup-dev
	$(BIN)/pytest -m gpu -s tests/gpu

check-plans: setup-dev
	$(BIN)/python -m rag_pipeline.cli.check_plans $(strip \
		$(call option,--model,MODEL) $(call option,--revision,REVISION) $(call option,--precision,PRECISION) \
		$(call option,--contract,CONTRACT) $(call option,--calibration,CALIBRATION) \
		$(call option,--calibration-cache,CALIBRATION_CACHE))

bench: setup-dev
	sh benchmarks/peers/install.sh
	$(BIN)/python -m benchmarks.speed --questions $(QUESTIONS)

configs: setup
	$(BIN)/python -m scripts.write_configs

# Run it when the default bundle has changed; see docs/building.md.
default-id: setup
	$(BIN)/python -m scripts.record_default $(call quoted,OUT)

# Keeps the pins that still fit; `make lock UPGRADE=1` takes the newest.
LOCK = $(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.11 $(if $(UPGRADE),--upgrade)
lock:
	$(LOCK) pyproject.toml --extra parquet --extra server -o requirements/runtime.txt
	$(LOCK) requirements/serving.in -c requirements/runtime.txt -o requirements/serving.txt
	$(LOCK) pyproject.toml --extra gpu --extra server -c requirements/runtime.txt -o requirements/gpu.txt
	$(LOCK) pyproject.toml --all-extras requirements/dev.in -c requirements/runtime.txt -o requirements/dev.txt
