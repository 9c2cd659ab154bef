apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
  - service-monitor.yaml
  - prometheus-rule.yaml
configMapGenerator:
  - name: monitor
    files: [monitor.yaml]
