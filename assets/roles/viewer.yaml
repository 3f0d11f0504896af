title: fleetglass viewer
description: Reads GKE clusters, their operations and the sizes of their node pools.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - container.clusters.get
  - container.clusters.list
  - container.operations.get
  - container.operations.list
  - resourcemanager.projects.get
