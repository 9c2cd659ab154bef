# Workers consume, and the StatefulSet merges what they publish.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - workers.yaml
configMapGenerator:
  - name: monitor
    behavior: replace
    files: [monitor.yaml]
