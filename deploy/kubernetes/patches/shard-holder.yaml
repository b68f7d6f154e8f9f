# What the services that hold shards have: the store, and an address to which their replicas forward.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: itx
          # On IPv6, write [$(POD_IP)]:7412.
          args: [serve, --advertise, "$(POD_IP):7412"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: ITX_STORE
              valueFrom:
                secretKeyRef: {name: itx-store, key: url}
          ports:
            - {name: cluster, containerPort: 7412}
