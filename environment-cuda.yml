# For the CUDA build these packages join those of environment.yml, or replace the ones of their name.
dependencies:
  - libtorch=2.10.*=cuda129_mkl*
  - pytorch=2.10.*=cuda129_mkl*
  - libparquet=24
  - cuda-version=12.9
  - nccl=2
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcufft-dev
  - libcurand-dev
  - libcusolver-dev
  - libcusparse-dev
