# What ./run.sh needs to build and run posweep. It installs this itself.
name: posweep
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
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
  - libhwy=1.4
  - openssl=3
  - libutf8proc=2.11
  - simdjson=4
  - zstd=1.5
  - libarchive=3.8
  - libcurl=8
  - zlib=1
  - libboost-headers=1.91
  # The report, tables of text, the Hub, model files, encodings in Python, and the package
  - python=3.13
  - pytorch=2.14.*=cpu_mkl*
  - h5py=3.16
  - pandas=3
  - tokenizers=0.22
  - matplotlib-base=3
  - jinja2=3
  - huggingface_hub=1
  - safetensors=0.7
  - pip
  - pip:
      - pyarrow==25.*
