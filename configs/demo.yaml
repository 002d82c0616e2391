# FaRULi on the bundled Adult data: what `make demo` runs.
format_version: 1
benchmark: adult
strategy: faruli
seed: 0
