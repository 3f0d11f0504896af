apiVersion: container.cnrm.cloud.google.com/v1beta1
kind: ContainerCluster
metadata: { name: search-us, namespace: larkspur-search-prod, labels: { env: prod, team: search } }
spec:
  location: us-east1
  releaseChannel: { channel: STABLE }
---
apiVersion: container.cnrm.cloud.google.com/v1beta1
kind: ContainerNodePool
metadata: { name: indexers, namespace: larkspur-search-prod }
spec:
  location: us-east1
  clusterRef: { name: search-us }
  nodeCount: 3
  nodeConfig: { machineType: c3-highmem-22 }
---
apiVersion: container.cnrm.cloud.google.com/v1beta1
kind: ContainerNodePool
metadata: { name: query, namespace: larkspur-search-prod }
spec:
  location: us-east1
  clusterRef: { name: search-us }
  autoscaling: { minNodeCount: 4, maxNodeCount: 10 }
