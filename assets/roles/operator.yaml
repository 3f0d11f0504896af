title: fleetglass operator
description: Reads GKE clusters, and changes them and their node pools.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - container.clusters.get
  - container.clusters.list
  - container.clusters.update
  - container.operations.get
  - container.operations.list
  - resourcemanager.projects.get
