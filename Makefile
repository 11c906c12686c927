PYTHON ?= python3

.PHONY: demo test lint benchmarks

demo test lint benchmarks:
	@$(PYTHON) tasks.py $@
