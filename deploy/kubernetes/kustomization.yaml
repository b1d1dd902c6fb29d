# kubectl apply -k deploy/kubernetes. docs/farm.md has the steps before that: the image and the keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemon.yaml
  - workers.yaml
  - scaling.yaml
images:
  - name: solver-portfolio
    newName: registry.example.com/solver-portfolio
    newTag: 0.1.0
configMapGenerator:
  - name: portfolio
    files: [config.yaml]
