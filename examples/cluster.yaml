# For `posweep submit SWEEP.yaml --cluster cluster.yaml`. Every key is optional: see docs/clusters.md.
partition: gpu
cpu_partition: cpu
account: my-lab
time: "12:00:00"
gpus_per_node: 4
max_gpus: 32
cpus_per_rank: 8
setup:
  - source ~/posweep/scripts/activate
options: [--qos=normal]
