# For `lahar whatif --apply`.
apiVersion: v1
kind: Node
metadata: {name: extra-0}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
