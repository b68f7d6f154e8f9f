# Port 7412 is for itx's own pods. All else that reaches a pod is refused, apart from what the next two allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: itx-cluster
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: itx
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: itx
      ports:
        - port: 7412
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: itx-gateway
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 7410
        - port: 7411
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: itx-metrics
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: itx
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 7410
