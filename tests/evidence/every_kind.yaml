# One object of each kind beyond pods and gangs, and every input that a plugin reads. An API server accepts them all.
# Whatever holds "hunter2" must stay out of a log, and whatever holds "acme" must stay out of a redacted one.
apiVersion: v1
kind: Node
metadata:
  name: acme-box
  labels: {topology.kubernetes.io/zone: acme-east}
  annotations:
    volcano.sh/node-vgpu-register: "GPU-acme-0,10,16384,NVIDIA-A10,true,hami-core:GPU-acme-1,4,24576,NVIDIA-A10,false,hami-core:"
    volcano.sh/oversubscription-cpu: "2500"
    volcano.sh/oversubscription-memory: "1e9"
    acme.com/note: hunter2
status: {allocatable: {cpu: "8", memory: 32Gi, pods: "10"}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: acme-rack}
spec:
  tier: 1
  tierName: acme-leaf
  members:
  - {type: Node, selector: {exactMatch: {name: acme-box}}}
  - {type: Node, selector: {regexMatch: {pattern: "^acme-b[a-z]+$"}}}
  - {type: Node, selector: {labelMatch: {matchLabels: {topology.kubernetes.io/zone: acme-east}}}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.acme.com}
spec: {storageCapacity: true}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: acme-box}
spec:
  drivers:
  - {name: disk.acme.com, nodeID: hunter2, allocatable: {count: 16}}
  - {name: files.acme.com, nodeID: hunter2}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: acme-fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: disk.acme.com
volumeBindingMode: WaitForFirstConsumer
parameters: {password: hunter2}
allowedTopologies:
- matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [acme-east]}]
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: acme-room, namespace: ml}
storageClassName: acme-fast
capacity: 1Ti
nodeTopology: {matchLabels: {topology.kubernetes.io/zone: acme-east}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: acme-disk}
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOncePod]
  storageClassName: acme-fast
  claimRef: {namespace: ml, name: acme-data}
  csi: {driver: disk.acme.com, volumeHandle: acme-0001, volumeAttributes: {key: hunter2}}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [acme-east]}]
status: {phase: Bound}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: acme-data, namespace: ml, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
spec:
  accessModes: [ReadWriteOncePod]
  storageClassName: acme-fast
  volumeName: acme-disk
  resources: {requests: {storage: 50Gi}}
status: {phase: Bound}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.acme.com}
spec:
  selectors: [{cel: {expression: 'device.driver == "gpu.acme.com"'}}]
  config: [{opaque: {driver: gpu.acme.com, parameters: {licence: hunter2}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: acme-box-gpus}
spec:
  driver: gpu.acme.com
  nodeName: acme-box
  pool: {name: acme-box, generation: 3, resourceSliceCount: 1}
  devices:
  - name: acme-gpu-0
    attributes: {acmeModel: {string: acme-x1}, index: {int: 1}, healthy: {bool: true}, firmware: {version: 1.2.3}}
    capacity: {memory: {value: 80Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: acme-pair, namespace: ml}
spec:
  spec:
    devices:
      requests:
      - name: acme-cards
        firstAvailable:
        - {name: two, deviceClassName: gpu.acme.com, count: 2}
        - {name: all, deviceClassName: gpu.acme.com, allocationMode: All}
      constraints: [{matchAttribute: gpu.acme.com/acmeModel}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: acme-one, namespace: ml}
spec:
  devices:
    requests:
    - name: acme-card
      exactly:
        deviceClassName: gpu.acme.com
        selectors: [{cel: {expression: 'device.attributes["gpu.acme.com"].acmeModel == "acme-x1"'}}]
    config: [{opaque: {driver: gpu.acme.com, parameters: {token: hunter2}}}]
status:
  allocation:
    devices: {results: [{request: acme-card, driver: gpu.acme.com, pool: acme-box, device: acme-gpu-0}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [acme-box]}]}]}
  reservedFor: [{resource: pods, name: acme-train-0, uid: 0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: acme-compute, namespace: ml}
spec:
  hard: {requests.cpu: 10500m, count/pods: "20"}
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [acme-high]}]}
status:
  hard: {requests.cpu: 10500m, count/pods: "20"}
  used: {requests.cpu: 250m, count/pods: "1"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: acme-team
  annotations: {volcano.sh/hierarchy: root/acme-org/acme-team, volcano.sh/hierarchy-weights: 1/2/0.5}
spec:
  weight: 1
  dequeueStrategy: fifo
  affinity:
    nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [acme-green]}
    nodeGroupAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [acme-red]}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: acme-train, namespace: ml, annotations: {volcano.sh/preemptable: "false"}}
spec:
  queue: acme-team
  networkTopology: {mode: soft, highestTierName: acme-leaf}
  volumes: [{mountPath: /hunter2, volumeClaimName: acme-data}]
  tasks:
  - name: worker
    replicas: 4
    partitionPolicy: {totalPartitions: 2, partitionSize: 2, minPartitions: 1, networkTopology: {highestTierAllowed: 1}}
    template: {spec: {containers: [{name: main, image: hunter2}]}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: acme-train
  namespace: ml
  annotations: {volcano.sh/job-allocated-hypernode: acme-rack}
  labels: {volcano.sh/preemptable: "false"}
spec:
  queue: acme-team
  minMember: 2
  minResources: {cpu: "2", requests.cpu: 1500m, count/pods: "2"}
  networkTopology: {highestTierAllowed: 2}
  subGroupPolicy:
  - name: worker
    subGroupSize: 2
    minSubGroups: 1
    labelSelector: {matchLabels: {volcano.sh/task-spec: worker}}
    matchLabelKeys: [volcano.sh/partition-id]
    networkTopology: {mode: hard, highestTierAllowed: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: acme-train-0
  namespace: ml
  labels: {volcano.sh/task-spec: worker, volcano.sh/partition-id: "0", volcano.sh/cooldown-time: 10m}
  annotations:
    scheduling.k8s.io/group-name: acme-train
    scheduling.volcano.sh/queue-allocation-gate: "true"
    volcano.sh/cooldown-time: 1s
    volcano.sh/resource-strategy-scoring-type: MostAllocated
    volcano.sh/resource-strategy-weight: '{"cpu": 3, "memory": 1}'
    volcano.sh/vgpu-ids-new: "GPU-acme-0,NVIDIA,3000,30:GPU-acme-1,NVIDIA,3000,30:"
    volcano.sh/vgpu-node: acme-box
    volcano.sh/vgpu-podgroup-policy: spread
    nvidia.com/use-gputype: A10,V100
    acme.com/token: hunter2
spec:
  schedulerName: volcano
  resourceClaims:
  - {name: own, resourceClaimTemplateName: acme-pair}
  - {name: shared, resourceClaimName: acme-one}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: acme-data}}
  - {name: keys, secret: {secretName: hunter2}}
  - name: scratch
    ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
  initContainers:
  - {name: proxy, image: hunter2, restartPolicy: Always, resources: {requests: {cpu: 100m, memory: 1Gi}}}
  containers:
  - name: main
    image: hunter2
    env: [{name: TOKEN, value: hunter2}]
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {volcano.sh/vgpu-number: "2", volcano.sh/vgpu-memory: "3000", volcano.sh/vgpu-cores: "30"}
status:
  phase: Pending
  resourceClaimStatuses: [{name: own, resourceClaimName: acme-train-0-own-x7k2p}]
