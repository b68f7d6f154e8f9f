apiVersion: apps/v1
kind: Deployment
metadata:
  name: itx-egress
  labels:
    app.kubernetes.io/component: egress
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: egress
  template:
    metadata:
      labels:
        app.kubernetes.io/component: egress
    spec:
      containers:
        - name: itx
          env:
            - name: ITX_SERVICES
              value: egress
            # In MiB. The memory limit below must be a quarter more.
            - name: ITX_MEMORY
              value: "1024"
            - name: ITX_PEER
              value: registry=dns:///itx-registry:7412,streams=dns:///itx-streams:7412
            - name: ITX_PUBLIC_URL
              valueFrom:
                configMapKeyRef: {name: itx-public-url, key: url}
            - name: ITX_MASTER_KEY
              valueFrom:
                secretKeyRef: {name: itx-master-key, key: key}
          resources:
            requests: {cpu: 250m, memory: 1024Mi}
            limits: {memory: 1280Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: itx-egress
spec:
  selector:
    app.kubernetes.io/component: egress
  clusterIP: None
  # The services need one another, so each must be found before it is ready.
  publishNotReadyAddresses: true
  ports:
    - {name: cluster, port: 7412, targetPort: cluster, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: itx-egress
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: egress
