#!/bin/sh
# Creates the namespace, with ten years' retention. Idempotent. Workers register the search attributes.
set -eu

namespace="${TEMPORAL_NAMESPACE:-default}"

for _ in $(seq 30); do
  if temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1; then exit 0; fi
  temporal operator namespace create --namespace "$namespace" --retention 3650d || sleep 2
done
exit 1
