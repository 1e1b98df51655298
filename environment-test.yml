# For ./test.sh and the benchmarks, these packages join those of environment.yml.
dependencies:
  - gtest=1.17
  - rapidcheck=2023.4.13
  - pytest=9
  - pytest-xdist=3
  - pyyaml=6
  - scipy=1.18
  - transformers=5.9
  - pip:
      # Encodings are compared with these two, which conda-forge lacks.
      - fla-core==0.6.2
      - x-transformers==2.31.10
      - torch-einops-utils==0.2.11
      - einops==0.8.2
      - einx==0.4.3
      - triton==3.6.0  # its interpreter runs our GPU kernels
      - lm-eval==0.4.13
