#!/usr/bin/env bash
# Applies the manifests to a real API server, and has its controllers make pods under the `restricted`
# policy. No pod runs. Needs root, and conda-forge's kubernetes-client, kubernetes-server and etcd.
set -euo pipefail
# In namespaces of its own it reaches no other cluster, and leaves no process.
[[ $$ == 1 ]] || exec unshare --net --pid --fork --kill-child "$0"
manifests=$(realpath "$(dirname "$0")")
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
ip link set lo up
openssl genrsa -out accounts.key 2048 2>/dev/null
echo "${token:=$(openssl rand -hex 16)},admin,1,system:masters" >tokens
etcd --data-dir etcd 2>/dev/null &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir . --token-auth-file tokens \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --service-cluster-ip-range 10.77.0.0/24 --service-account-issuer https://localhost \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key 2>/dev/null &

export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD
kubectl config set-cluster trial --server https://127.0.0.1:6443 --insecure-skip-tls-verify
kubectl config set-credentials admin --token "$token"
kubectl config set-context trial --cluster trial --user admin
kubectl config use-context trial
timeout 60 sh -c 'until kubectl get namespace default 2>/dev/null; do sleep 1; done'
kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --controllers serviceaccount,deployment,replicaset,statefulset 2>/dev/null &

kubectl label namespace default pod-security.kubernetes.io/{enforce,warn}=restricted
kubectl apply --validate=strict --warnings-as-errors -k "$manifests"
timeout 60 sh -c 'until [ "$(kubectl get pods -o name | wc -l)" = 2 ]; do sleep 1; done'
kubectl get pods,persistentvolumeclaims,horizontalpodautoscalers
