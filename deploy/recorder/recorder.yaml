apiVersion: apps/v1
kind: Deployment
metadata: {name: lahar-recorder, namespace: lahar}
spec:
  replicas: 1
  strategy: {type: Recreate}  # A log has one writer.
  selector:
    matchLabels: {app: lahar-recorder}
  template:
    metadata:
      labels: {app: lahar-recorder}
    spec:
      serviceAccountName: lahar-recorder
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: recorder
        image: lahar
        args: [record, --roll-at=1Gi, --keep=8, "--listen-address=0.0.0.0:8080"]
        env:
        - {name: LAHAR_LOG, value: /data/flight.db}
        resources:
          requests: {cpu: 100m, memory: 512Mi}
        ports:
        - {name: metrics, containerPort: 8080}
        startupProbe:
          httpGet: {path: /healthz, port: metrics}
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 10
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: lahar-recorder}
      - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: lahar-recorder, namespace: lahar}
spec:
  # SQLite needs a block device. If the default class is NFS or the like, name another as storageClassName.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 16Gi}
