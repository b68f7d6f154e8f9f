apiVersion: apps/v1
kind: Deployment
metadata:
  name: itx-streams
  labels:
    app.kubernetes.io/component: streams
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: streams
  template:
    metadata:
      labels:
        app.kubernetes.io/component: streams
    spec:
      containers:
        - name: itx
          env:
            - name: ITX_SERVICES
              value: streams
            # In MiB. The memory limit below must be a quarter more.
            - name: ITX_MEMORY
              value: "2048"
            - name: ITX_PEER
              value: registry=dns:///itx-registry:7412,egress=dns:///itx-egress:7412,agents=dns:///itx-agents:7412
          resources:
            requests: {cpu: 250m, memory: 2048Mi}
            limits: {memory: 2560Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: itx-streams
spec:
  selector:
    app.kubernetes.io/component: streams
  clusterIP: None
  # The services need one another, so each must be found before it is ready.
  publishNotReadyAddresses: true
  ports:
    - {name: cluster, port: 7412, targetPort: cluster, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: itx-streams
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: streams
