title: fleetglass operator
description: Reads GKE clusters, and changes them and their node pools.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - container.clusters.connect
  - container.clusters.get
  - container.clusters.list
  - container.clusters.update
  - container.endpointSlices.list
  - container.events.list
  - container.mutatingWebhookConfigurations.list
  - container.namespaces.get
  - container.nodes.list
  - container.operations.get
  - container.operations.list
  - container.persistentVolumeClaims.get
  - container.persistentVolumes.get
  - container.podDisruptionBudgets.list
  - container.pods.list
  - container.thirdPartyObjects.list
  - container.validatingWebhookConfigurations.list
  - resourcemanager.projects.get
