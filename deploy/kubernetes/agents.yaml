apiVersion: apps/v1
kind: Deployment
metadata:
  name: itx-agents
  labels:
    app.kubernetes.io/component: agents
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: agents
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agents
    spec:
      containers:
        - name: itx
          env:
            - name: ITX_SERVICES
              value: agents
            # In MiB. The memory limit below must be a quarter more.
            - name: ITX_MEMORY
              value: "1024"
            - name: ITX_PEER
              value: registry=dns:///itx-registry:7412,streams=dns:///itx-streams:7412,egress=dns:///itx-egress:7412
            - name: ITX_PUBLIC_URL
              valueFrom:
                configMapKeyRef: {name: itx-public-url, key: url}
          # ITX_AI_PROVIDER, ITX_AI_MODEL and ITX_AI_API_KEY.
          envFrom:
            - secretRef: {name: itx-agents, optional: true}
          resources:
            requests: {cpu: 250m, memory: 1024Mi}
            limits: {memory: 1280Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: itx-agents
spec:
  selector:
    app.kubernetes.io/component: agents
  clusterIP: None
  # The services need one another, so each must be found before it is ready.
  publishNotReadyAddresses: true
  ports:
    - {name: cluster, port: 7412, targetPort: cluster, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: itx-agents
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: agents
