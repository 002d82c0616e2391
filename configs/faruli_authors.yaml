# FaRULi on Law School with the choices of its authors' script that we offer as options.
format_version: 1
benchmark: law_school
sensitive_input: true
strategy:
  name: faruli
  width: 128
  divergence: q
  trust: domain
  trust_threshold: 0.8
