# Everything that ./run.sh and ./test.sh need. They install it themselves.
name: posweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx_linux-64=14
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config
  # Libraries
  - libtorch=2.14.*=cpu_mkl*
  - openmpi=5.0
  - hdf5=2.*=nompi*
  - yaml-cpp=0.8
  - cli11=2.7
  - fmt=12
  - nlohmann_json=3.12
  - libhwy=1.4
  - openssl=3
  - libutf8proc=2.11
  - simdjson=4
  - zstd=1.5
  - libarchive=3.8
  - libcurl=8
  - libparquet=25
  - zlib=1
  - libboost-headers=1.91
  - gnuplot=6
  # Tests and benchmarks
  - gtest=1.17
  - rapidcheck=2023.4.13
  - python=3.13
  - pytorch=2.14.*=cpu_mkl*
  - h5py=3.16
  - pytest=9
  - pytest-xdist=3
  - pyyaml=6
  - scipy=1.18
  - tokenizers=0.22
  - transformers=5.9
  # conda-forge lacks x-transformers, which the tests compare encodings with.
  - pip
  - pip:
      - x-transformers==2.31.10
      - torch-einops-utils==0.2.11
      - einops==0.8.2
      - einx==0.4.3
