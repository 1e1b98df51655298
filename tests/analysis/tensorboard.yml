# TensorBoard does not solve beside LibTorch, so its test installs it apart.
name: posweep-tensorboard
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - tensorboard=2.20
  - setuptools<81  # TensorBoard imports pkg_resources
