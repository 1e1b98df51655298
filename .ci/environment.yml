# The linters, apart from the build's environment so that users do not install them.
name: posweep-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1
  - clang-format=22.1
  - clang=22.1
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
