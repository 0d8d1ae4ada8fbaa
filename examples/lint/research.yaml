apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: vision
spec:
  weight: 2
  capabilty:
    nvidia.com/gpu: 16
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: speech
spec:
  capability:
    nvidia.com/gpu: 8
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pretrain
  namespace: ml
spec:
  queue: speech
  minAvailable: 3
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: train
              image: trainer:1
              resources:
                limits:
                  nvidia.com/gpu: 4
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: evaluate
  namespace: ml
spec:
  queue: vision
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: evaluate
              image: trainer:1
              resources:
                limits:
                  memory: 512m
                  nvidia.com/gpus: 1
