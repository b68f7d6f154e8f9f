apiVersion: apps/v1
kind: Deployment
metadata:
  name: itx-gateway
  labels:
    app.kubernetes.io/component: gateway
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/component: gateway
    spec:
      containers:
        - name: itx
          env:
            - name: ITX_SERVICES
              value: gateway
            # In MiB. The memory limit below must be a quarter more.
            - name: ITX_MEMORY
              value: "1024"
            - name: ITX_PEER
              value: registry=dns:///itx-registry:7412,streams=dns:///itx-streams:7412,egress=dns:///itx-egress:7412,agents=dns:///itx-agents:7412
          ports:
            - {name: grpc, containerPort: 7411}
          resources:
            requests: {cpu: 250m, memory: 1024Mi}
            limits: {memory: 1280Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: itx-gateway
spec:
  selector:
    app.kubernetes.io/component: gateway
  ports:
    - {name: http, port: 7410, targetPort: http, appProtocol: http}
    - {name: grpc, port: 7411, targetPort: grpc, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: itx-gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: gateway
