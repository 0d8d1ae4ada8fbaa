# SQLite is shared through memory, so its reader runs in the pod of its writer.
apiVersion: apps/v1
kind: Deployment
metadata: {name: lahar-recorder, namespace: lahar}
spec:
  template:
    spec:
      containers:
      - name: recorder
      - name: ui
        image: lahar
        args: [ui, --authenticate, --tls=/tls, "--listen-address=0.0.0.0:8443"]
        env:
        - {name: LAHAR_LOG, value: /data/flight.db}
        resources:
          requests: {cpu: 500m, memory: 1Gi}
        ports:
        - {name: https, containerPort: 8443}
        readinessProbe:
          httpGet: {path: /healthz, port: https, scheme: HTTPS}
          timeoutSeconds: 10
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
      - name: tls
        # Without the Secret, ui says so and exits, and the recorder still runs.
        secret: {secretName: lahar-ui-tls, optional: true}
