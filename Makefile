# Every target sets up ./.conda first if it has to.
PARAMS :=
DATA :=
export PARAMS DATA

BIN := .conda/bin
# The semicolon makes GNU Make before 4.3 start a shell, where `command` is built in.
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(if $(shell command -v $(tool);),$(tool))) $(MAMBA_EXE) $(CONDA_EXE))
# `env create` would also ask the channels in the user's own settings, so the packages are named to `create`.
CREATE := $(CONDA) create --yes --quiet --override-channels --channel conda-forge
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt

.PHONY: report setup test lint kernels lab outputs validate validate-quick bench pins

report: setup
ifeq ($(PARAMS),)
	@$(BIN)/abtails report $(if $(DATA),"$$DATA")
else
	@$(BIN)/abtails report "$$PARAMS" $(if $(DATA),--set "data='$$DATA'")
endif

setup: .conda/.installed

test: setup
	@$(MAKE) --no-print-directory --jobs 2 lint kernels
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadscope --no-loadscope-reorder --nbval

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

kernels: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/python tools/compile_kernels.py

lab: setup
	$(BIN)/jupyter lab reports

# After changing a chapter or a parameter: store the outputs that nbval compares, and list the parameters.
outputs: setup
	$(BIN)/python tools/list_parameters.py
	$(BIN)/python tools/store_outputs.py

validate: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m validation $(ONLY)
	$(if $(ONLY),,$(BIN)/pytest -m slow)

validate-quick: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m validation quick

bench: setup .conda-r/.created
	$(INSTALL) -e '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)

pins: setup
	$(BIN)/uv pip compile --quiet --universal --python-version 3.13 --no-annotate --no-header \
		--extra test --extra bench pyproject.toml -o constraints.txt

.conda/.installed: .conda/.created pyproject.toml constraints.txt
	$(INSTALL) -e '.[test]'
	$(BIN)/python -m compileall -q lib
	@touch $@

.conda/.created: environment.yml
.conda-r/.created: benchmarks/environment.yml
.conda/.created .conda-r/.created:
ifeq ($(CONDA),)
	@echo 'abtails needs micromamba, mamba or conda. Run this line, open a new shell, and try again:' >&2
	@echo '    "$${SHELL}" <(curl -L micro.mamba.pm/install.sh)' >&2
	@exit 2
endif
	rm -rf $(@D)
	$(CREATE) --prefix ./$(@D) $$(sed -n '/^dependencies:/,$$s/^  - //p' $<)
	@touch $@
