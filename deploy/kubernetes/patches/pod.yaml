# What the pods of every service have.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # Peers find a new pod through DNS, which may be 30 s behind. The next old pod stays until they have.
  minReadySeconds: 35
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7410"
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # Service links would add variables that start with ITX_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: itx
          matchLabelKeys: [app.kubernetes.io/component]
      containers:
        - name: itx
          image: itx
          args: [serve]
          env:
            - name: ITX_CLUSTER_TOKEN
              valueFrom:
                secretKeyRef: {name: itx-cluster-token, key: token}
          ports:
            - {name: http, containerPort: 7410}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          # Endpoints lose the pod before it stops listening.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
