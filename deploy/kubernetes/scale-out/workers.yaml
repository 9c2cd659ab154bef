apiVersion: apps/v1
kind: Deployment
metadata:
  name: monitor-worker
spec:
  replicas: 3  # Workers beyond the number of partitions stand idle.
  selector:
    matchLabels: {app.kubernetes.io/name: monitor-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: monitor-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: localhost/monitor:0.2.0
          args: [worker, -c, /etc/monitor/monitor.yaml]
          env:
            - {name: MONITOR_AUTH__TOKEN_FILE, value: /run/monitor/token}
          envFrom:
            - secretRef: {name: monitor, optional: true}
          ports:
            - {name: http, containerPort: 9108}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/monitor, readOnly: true}
            - {name: auth, mountPath: /run/monitor, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: monitor}}
        - {name: auth, secret: {secretName: monitor-auth}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: monitor-worker
  labels: {app.kubernetes.io/name: monitor-worker, app.kubernetes.io/part-of: monitor}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: monitor-worker}
  ports:
    - {name: http, port: 9108, targetPort: http}
