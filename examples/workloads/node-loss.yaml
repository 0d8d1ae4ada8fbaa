# A gang restarts as a whole when one of its nodes is lost, and waits for the spare.
apiVersion: v1
kind: Node
metadata: {name: gpu-0}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  annotations: {lahar/delete-after: 1h}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: spare
  annotations: {lahar/submit-after: 1h20m}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
  namespace: default
  annotations: {lahar/duration: 3h}
spec:
  queue: default
  minAvailable: 2
  policies:
    - {event: PodEvicted, action: RestartJob}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              resources:
                requests: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 8}
