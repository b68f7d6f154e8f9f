apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: itx

resources:
  - gateway.yaml
  - registry.yaml
  - streams.yaml
  - egress.yaml
  - agents.yaml
  - network-policy.yaml

patches:
  - path: patches/pod.yaml
    target:
      kind: Deployment
  - path: patches/shard-holder.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component in (registry, streams, egress, agents)

labels:
  - pairs:
      app.kubernetes.io/name: itx
    includeSelectors: true

# Set this to the image that you built from ../Dockerfile and pushed.
images:
  - name: itx
    newName: itx
    newTag: dev
