PYTHON ?= python3
BIN := .venv/bin
OUT ?= model_repository
BUNDLE := $(OUT)/rag_t5/1/bundle/manifest.json

.PHONY: run setup setup-dev engines bundle serve lint test acceptance test-gpu bench lock

# $(call option,--flag,VARIABLE): the flag and its quoted value, where the variable is set.
option = $(if $($(2)),$(1) '$(subst ','\'',$($(2)))')
BUILD = $(BIN)/rag-pipeline build $(strip \
	$(call option,--model,MODEL) $(call option,--revision,REVISION) $(call option,--target,TARGET) \
	$(call option,--precision,PRECISION) $(call option,--contract,CONTRACT) \
	$(call option,--calibration,CALIBRATION) $(call option,--calibration-cache,CALIBRATION_CACHE) \
	$(call option,--timing-cache,TIMING_CACHE) $(call option,--eval,EVAL) $(call option,--out,OUT))
