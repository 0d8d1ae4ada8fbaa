# Two teams share 16 GPUs. A long sweep fills them first, and more urgent work arrives later.
apiVersion: v1
kind: Node
metadata: {name: gpu-0}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {weight: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec: {weight: 1}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: low}
value: 10
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep
  namespace: research
  annotations: {lahar/submit-after: 0s, lahar/duration: 4h}
spec:
  queue: research
  priorityClassName: low
  minAvailable: 1
  tasks:
    - name: worker
      replicas: 8
      template:
        spec:
          containers:
            - name: main
              resources:
                requests: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: finetune
  namespace: product
  annotations: {lahar/submit-after: 30m, lahar/duration: 1h}
spec:
  queue: product
  priorityClassName: low
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              resources:
                requests: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 4}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: deadline
  namespace: research
  annotations: {lahar/submit-after: 1h, lahar/duration: 30m}
spec:
  queue: research
  priorityClassName: high
  minAvailable: 1
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              resources:
                requests: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 4}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: evaluate
  namespace: product
  annotations: {lahar/submit-after: 2h, lahar/duration: 20m}
spec:
  queue: product
  priorityClassName: high
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              resources:
                requests: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1}
