# Replicas are independent: each reads everything, and has a volume of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: monitor
spec:
  replicas: 1
  serviceName: monitor
  # A pod is not ready while Kafka is unreachable, which must not keep the next from starting.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: monitor}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: monitor}
      containers:
        - name: monitor
          image: localhost/monitor:0.2.0  # Name your own build in your overlay.
          args: [run, -c, /etc/monitor/monitor.yaml]
          env:
            - {name: MONITOR_AUTH__TOKEN_FILE, value: /run/monitor/token}
          envFrom:
            - secretRef: {name: monitor, optional: true}
            # Apart, since workers get the Secret above and never open a bucket.
            - secretRef: {name: monitor-buckets, optional: true}
          ports:
            - {name: http, containerPort: 9108}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/monitor}
            - {name: config, mountPath: /etc/monitor, readOnly: true}
            - {name: auth, mountPath: /run/monitor, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: monitor}}
        - {name: auth, secret: {secretName: monitor-auth}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
