# For the CUDA build and the wheel, these packages join those of environment.yml. pip's torch, which
# brings CUDA's libraries and NCCL, takes the place of conda's libtorch and pytorch.
dependencies:
  - libarchive=*=lgpl*  # the wheel carries it, and the other variant brings GPL code
  - pip:
      - torch==2.16.0
      - cuda-toolkit[crt,cccl]  # headers, in the version that torch asks for
      - scikit-build-core==1.*
      - auditwheel==6.*
      - patchelf==0.17.*
      - wheel
