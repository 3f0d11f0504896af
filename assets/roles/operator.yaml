title: fleetglass operator
description: Reads GKE clusters, changes them and their node pools, and drains their nodes.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceGroupManagers.update
  - compute.machineTypes.list
  - compute.projects.get
  - compute.regions.get
  - container.clusters.connect
  - container.clusters.get
  - container.clusters.list
  - container.clusters.update
  - container.deployments.list
  - container.endpointSlices.list
  - container.events.list
  - container.mutatingWebhookConfigurations.list
  - container.namespaces.get
  - container.nodes.list
  - container.nodes.update
  - container.operations.get
  - container.operations.list
  - container.persistentVolumeClaims.get
  - container.persistentVolumeClaims.list
  - container.persistentVolumes.get
  - container.persistentVolumes.list
  - container.podDisruptionBudgets.list
  - container.podDisruptionBudgets.update
  - container.pods.evict
  - container.pods.list
  - container.replicaSets.list
  - container.statefulSets.list
  - container.thirdPartyObjects.list
  - container.validatingWebhookConfigurations.list
  - logging.logEntries.list
  - recommender.containerDiagnosisInsights.list
  - resourcemanager.projects.get
