# Edit the four lines marked EDIT, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: bqpolicy

resources:
  - base
  - operator # EDIT: or drift, for a daily check in place of the operator

images:
  - name: bqpolicy
    newName: registry.example.com/bqpolicy # EDIT: your build of deploy/Dockerfile
    newTag: 0.1.0
  - name: git-sync
    newName: registry.k8s.io/git-sync/git-sync
    newTag: v4.4.0

configMapGenerator:
  - name: bqpolicy-git
    literals:
      - GITSYNC_REPO=https://git.example.com/data/policies.git # EDIT
      - GITSYNC_REF=main
      - GITSYNC_ROOT=/git
      - GITSYNC_LINK=current
      - GITSYNC_PERIOD=60s

patches:
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: bqpolicy
        annotations:
          iam.gke.io/gcp-service-account: bqpolicy-read@my-project.iam.gserviceaccount.com # EDIT
