# eviction-loop: ml/job-1-worker-3 was evicted 10 times in 18 s by preempt for ml/job-2, though no job arrived or
# finished and no node changed.
#
# 1. apply node node-1: 8 GPUs, 16 CPUs, 64 GiB of memory
# 2. apply queue team-a
# 3. apply priorityclass urgent: value 1000
# 4. submit vcjob ml/job-1 in queue team-a: 4 pods of 2 GPUs; needs 1 to start; priority urgent
# 5. wait 1 s
# 6. submit podgroup ml/job-2 in queue team-a: 1 pod of 1 GPU
#
# Run it with `lahar simulate FILE --log run.db`.
actions: enqueue, allocate, preempt, backfill
tiers:
- plugins:
  - name: priority
  - name: gang
  - name: conformance
- plugins:
  - name: overcommit
  - name: drf
  - name: predicates
  - name: proportion
  - name: nodeorder
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels:
    kubernetes.io/hostname: node-1
status:
  allocatable:
    cpu: '16'
    memory: 64Gi
    nvidia.com/gpu: '8'
    pods: '110'
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: team-a
spec:
  weight: 1
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: job-1
  namespace: ml
spec:
  schedulerName: volcano
  queue: team-a
  priorityClassName: urgent
  minAvailable: 1
  tasks:
  - name: worker
    replicas: 4
    minAvailable: 1
    template:
      spec:
        terminationGracePeriodSeconds: 1
        containers:
        - name: main
          resources:
            requests:
              cpu: '0'
              memory: '0'
              nvidia.com/gpu: '2'
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: job-2
  namespace: ml
  annotations:
    lahar/submit-after: 1s
spec:
  queue: team-a
  minMember: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: job-2-0
  namespace: ml
  annotations:
    lahar/submit-after: 1s
    scheduling.k8s.io/group-name: job-2
spec:
  schedulerName: volcano
  terminationGracePeriodSeconds: 1
  containers:
  - name: main
    resources:
      requests:
        cpu: '0'
        memory: '0'
        nvidia.com/gpu: '1'
