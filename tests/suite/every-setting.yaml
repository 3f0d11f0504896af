# Made-up clusters in the API's form, which between them have a value for every attribute that an export can write.
- name: everything
  location: us-east1-b
  zone: us-east1-b
  status: RUNNING
  currentMasterVersion: 1.35.8-gke.1225000
  description: "quote \" slash \\ ${a} %{b} $${c} %%{d} $%{e} \b\f\r\n# \x7f\u0085\u009b\u202e\u2028 end"
  initialNodeCount: 2
  locations: [us-east1-b, us-east1-c]
  network: shared
  subnetwork: nodes
  clusterIpv4Cidr: 10.4.0.0/14
  resourceLabels: {env: prod, flag: "on", octal: "0755", goog-terraform-provisioned: "true"}
  masterAuth: {clientCertificate: Y2VydA==, clientCertificateConfig: {issueClientCertificate: true}}
  legacyAbac: {enabled: true}
  shieldedNodes: {}
  enableTpu: true
  defaultMaxPodsConstraint: {maxPodsPerNode: "64"}
  releaseChannel: {channel: EXTENDED}
  gkeAutoUpgradeConfig: {patchMode: ACCELERATED}
  addonsConfig:
    httpLoadBalancing: {disabled: true}
    horizontalPodAutoscaling: {}
    networkPolicyConfig: {}
    cloudRunConfig: {loadBalancerType: LOAD_BALANCER_TYPE_INTERNAL}
    dnsCacheConfig: {enabled: true}
    configConnectorConfig: {enabled: true}
    gcePersistentDiskCsiDriverConfig: {}
    gcpFilestoreCsiDriverConfig: {enabled: true}
    gkeBackupAgentConfig: {enabled: true}
    gcsFuseCsiDriverConfig: {enabled: true}
    statefulHaConfig: {enabled: true}
    parallelstoreCsiDriverConfig: {enabled: true}
    podSnapshotConfig: {enabled: true}
    sliceControllerConfig: {enabled: true}
    lustreCsiDriverConfig: {enabled: true, enableLegacyLustrePort: true, disableMultiNic: true}
    rayOperatorConfig: {enabled: true, rayClusterLoggingConfig: {enabled: true}, rayClusterMonitoringConfig: {enabled: true}}
  networkPolicy: {enabled: true, provider: CALICO}
  ipAllocationPolicy:
    useIpAliases: true
    clusterSecondaryRangeName: pods
    clusterIpv4CidrBlock: 10.4.0.0/14
    servicesSecondaryRangeName: services
    servicesIpv4CidrBlock: 10.8.0.0/20
    stackType: IPV4_IPV6
    podCidrOverprovisionConfig: {disable: true}
    additionalPodRangesConfig: {podRangeNames: [more-pods]}
    additionalIpRangesConfigs: [{subnetwork: projects/host/regions/us-east1/subnetworks/more, podIpv4RangeNames: [far], status: DRAINING}]
    autoIpamConfig: {enabled: true}
    networkTierConfig: {networkTier: NETWORK_TIER_STANDARD}
  networkConfig:
    network: projects/host/global/networks/shared
    subnetwork: projects/host/regions/us-east1/subnetworks/nodes
    enableIntraNodeVisibility: true
    defaultSnatStatus: {disabled: true}
    enableL4ilbSubsetting: true
    datapathProvider: ADVANCED_DATAPATH
    privateIpv6GoogleAccess: PRIVATE_IPV6_GOOGLE_ACCESS_TO_GOOGLE
    dnsConfig: {clusterDns: CLOUD_DNS, clusterDnsScope: CLUSTER_SCOPE, clusterDnsDomain: shop.local, additiveVpcScopeDnsDomain: vpc.local}
    serviceExternalIpsConfig: {enabled: true}
    gatewayApiConfig: {channel: CHANNEL_STANDARD}
    enableMultiNetworking: true
    networkPerformanceConfig: {totalEgressBandwidthTier: TIER_1}
    enableFqdnNetworkPolicy: true
    inTransitEncryptionConfig: IN_TRANSIT_ENCRYPTION_INTER_NODE_TRANSPARENT
    enableCiliumClusterwideNetworkPolicy: true
    defaultEnablePrivateNodes: true
    disableL4LbFirewallReconciliation: true
  privateClusterConfig: {masterIpv4CidrBlock: 172.16.0.0/28}
  controlPlaneEndpointsConfig:
    dnsEndpointConfig: {endpoint: gke.example.com, allowExternalTraffic: true, enableK8sTokensViaDns: true, enableK8sCertsViaDns: true}
    ipEndpointsConfig:
      enabled: true
      enablePublicEndpoint: false
      globalAccess: true
      privateEndpointSubnetwork: projects/host/regions/us-east1/subnetworks/control
      authorizedNetworksConfig:
        enabled: true
        gcpPublicCidrsAccessEnabled: false
        privateEndpointEnforcementEnabled: true
        cidrBlocks: [{cidrBlock: 10.0.0.0/8, displayName: office}, {cidrBlock: 192.168.0.0/16}]
  maintenancePolicy:
    disruptionBudget: {minorVersionDisruptionInterval: 2592000s, patchVersionDisruptionInterval: 86400s}
    window:
      recurringWindow: {recurrence: "FREQ=WEEKLY;BYDAY=SA,SU", window: {startTime: "2026-01-03T02:00:00Z", endTime: "2026-01-03T10:00:00Z"}}
      maintenanceExclusions:
        sale: {startTime: "2026-11-20T00:00:00Z", endTime: "2026-12-01T00:00:00Z"}
        freeze: {startTime: "2027-11-20T00:00:00Z", endTime: "2027-12-01T00:00:00Z", maintenanceExclusionOptions: {}}
        hold:
          startTime: "2026-08-01T00:00:00Z"
          endTime: "2028-02-11T00:00:00Z"
          maintenanceExclusionOptions: {scope: NO_MINOR_UPGRADES, endTimeBehavior: UNTIL_END_OF_SUPPORT}
  binaryAuthorization: {evaluationMode: PROJECT_SINGLETON_POLICY_ENFORCE}
  autoscaling:
    enableNodeAutoprovisioning: true
    autoscalingProfile: OPTIMIZE_UTILIZATION
    autoprovisioningLocations: [us-east1-b]
    defaultComputeClassConfig: {enabled: true}
    resourceLimits: [{resourceType: cpu, minimum: "1", maximum: "64"}, {resourceType: memory, maximum: "256"}]
    autoprovisioningNodePoolDefaults:
      oauthScopes: ["https://www.googleapis.com/auth/cloud-platform"]
      serviceAccount: nodes@p.iam.gserviceaccount.com
      upgradeSettings: {strategy: SURGE, maxSurge: 2, maxUnavailable: 1}
      management: {autoRepair: true}
      minCpuPlatform: Intel Skylake
      diskSizeGb: 50
      diskType: pd-ssd
      imageType: UBUNTU_CONTAINERD
      bootDiskKmsKey: projects/keys/locations/us-east1/keyRings/r/cryptoKeys/disk
      shieldedInstanceConfig: {enableSecureBoot: true}
  resourceUsageExportConfig: {bigqueryDestination: {datasetId: usage}, enableNetworkEgressMetering: true}
  authenticatorGroupsConfig: {enabled: true, securityGroup: gke-security-groups@example.com}
  databaseEncryption: {state: ENCRYPTED, keyName: projects/keys/locations/us-east1/keyRings/r/cryptoKeys/etcd}
  verticalPodAutoscaling: {enabled: true}
  workloadIdentityConfig: {workloadPool: p.svc.id.goog}
  meshCertificates: {enableCertificates: true}
  costManagementConfig: {enabled: true}
  notificationConfig: {pubsub: {enabled: true, topic: projects/p/topics/gke, filter: {eventType: [UPGRADE_EVENT]}}}
  confidentialNodes: {enabled: true, confidentialInstanceType: SEV}
  identityServiceConfig: {enabled: true}
  loggingService: logging.googleapis.com/kubernetes
  loggingConfig: {componentConfig: {enableComponents: [SYSTEM_COMPONENTS, APISERVER]}}
  monitoringService: monitoring.googleapis.com/kubernetes
  monitoringConfig:
    componentConfig: {enableComponents: [SYSTEM_COMPONENTS, POD]}
    managedPrometheusConfig: {enabled: true, autoMonitoringConfig: {scope: ALL}}
    advancedDatapathObservabilityConfig: {enableMetrics: true, enableRelay: true}
  nodePoolDefaults:
    nodeConfigDefaults:
      gcfsConfig: {enabled: true}
      loggingConfig: {variantConfig: {variant: MAX_THROUGHPUT}}
      nodeKubeletConfig: {insecureKubeletReadonlyPortEnabled: true}
      containerdConfig: &containerd
        writableCgroups: {enabled: true}
        privateRegistryAccessConfig:
          enabled: true
          certificateAuthorityDomainConfig: [{fqdns: [images.example.com], gcpSecretManagerCertificateConfig: {secretUri: projects/p/secrets/ca/versions/1}}]
        registryHosts:
          - server: images.example.com
            hosts:
              - host: mirror.example.com
                capabilities: [HOST_CAPABILITY_PULL]
                overridePath: true
                dialTimeout: 30s
                header: [{key: x-team, value: [shop]}]
                ca: [{gcpSecretManagerSecretUri: projects/p/secrets/ca/versions/1}]
                client: [{cert: {gcpSecretManagerSecretUri: projects/p/secrets/c/versions/1}, key: {gcpSecretManagerSecretUri: projects/p/secrets/k/versions/1}}]
  nodePoolAutoConfig:
    networkTags: {tags: [auto]}
    resourceManagerTags: {tags: {tagKeys/1: tagValues/2}}
    nodeKubeletConfig: {insecureKubeletReadonlyPortEnabled: false}
    linuxNodeConfig: {cgroupMode: CGROUP_MODE_V2, nodeKernelModuleLoading: {policy: ENFORCE_SIGNED_MODULES}}
  podAutoscaling: {hpaProfile: PERFORMANCE}
  fleet: {project: hub, membership: //gkehub.googleapis.com/projects/hub/locations/us-east1/memberships/everything, membershipType: LIGHTWEIGHT}
  securityPostureConfig: {mode: BASIC, vulnerabilityMode: VULNERABILITY_BASIC}
  enableK8sBetaApis: {enabledApis: [resource.k8s.io/v1beta1/deviceclasses]}
  enterpriseConfig: {clusterTier: ENTERPRISE, desiredTier: ENTERPRISE}
  secretManagerConfig: {enabled: true, rotationConfig: {enabled: true, rotationInterval: 120s}}
  secretSyncConfig: {enabled: true, rotationConfig: {enabled: true, rotationInterval: 120s}}
  rbacBindingConfig: {enableInsecureBindingSystemAuthenticated: false, enableInsecureBindingSystemUnauthenticated: false}
  anonymousAuthenticationConfig: {mode: LIMITED}
  userManagedKeysConfig:
    clusterCa: ca/cluster
    etcdApiCa: ca/etcd
    etcdPeerCa: ca/peer
    aggregationCa: ca/aggregation
    serviceAccountSigningKeys: [keys/sign]
    serviceAccountVerificationKeys: [keys/verify]
    controlPlaneDiskEncryptionKey: keys/disk
    gkeopsEtcdBackupEncryptionKey: keys/backup
  nodePools:
    - name: tuned
      status: RUNNING
      version: 1.34.9-gke.1655001
      initialNodeCount: 3
      locations: [us-east1-b, us-east1-c]
      management: {}
      maxPodsConstraint: {maxPodsPerNode: "32"}
      autoscaling: {enabled: true, totalMinNodeCount: 1, totalMaxNodeCount: 9, locationPolicy: ANY}
      nodeDrainConfig: {respectPdbDuringNodePoolDeletion: true}
      maintenancePolicy: {exclusionUntilEndOfSupport: {enabled: true, startTime: "2026-08-01T00:00:00Z", endTime: "2027-11-25T00:00:00Z"}}
      upgradeSettings:
        strategy: BLUE_GREEN
        blueGreenSettings: {nodePoolSoakDuration: 600s, standardRolloutPolicy: {batchPercentage: 0.2, batchSoakDuration: 30s}}
      networkConfig:
        podRange: more-pods
        podIpv4CidrBlock: 10.12.0.0/16
        enablePrivateNodes: false
        subnetwork: projects/host/regions/us-east1/subnetworks/nodes
        acceleratorNetworkProfile: auto
        networkPerformanceConfig: {totalEgressBandwidthTier: TIER_1}
        podCidrOverprovisionConfig: {disable: true}
        additionalNodeNetworkConfigs: [{network: second, subnetwork: second-nodes}]
        additionalPodNetworkConfigs: [{subnetwork: second-nodes, secondaryPodRange: second-pods, maxPodsPerNode: {maxPodsPerNode: "16"}}]
      config:
        machineType: n2d-standard-16
        imageType: COS_CONTAINERD
        diskSizeGb: 200
        diskType: hyperdisk-balanced
        bootDisk: {diskType: hyperdisk-balanced, sizeGb: "200", provisionedIops: "4000", provisionedThroughput: "200"}
        bootDiskKmsKey: projects/keys/locations/us-east1/keyRings/r/cryptoKeys/disk
        enableConfidentialStorage: true
        storagePools: [projects/p/zones/us-east1-b/storagePools/fast]
        secondaryBootDisks: [{diskImage: global/images/cache, mode: CONTAINER_IMAGE_CACHE}]
        localSsdEncryptionMode: EPHEMERAL_KEY_ENCRYPTION
        ephemeralStorageLocalSsdConfig: {localSsdCount: 2, dataCacheCount: 1}
        minCpuPlatform: AMD Milan
        serviceAccount: nodes@p.iam.gserviceaccount.com
        oauthScopes: ["https://www.googleapis.com/auth/cloud-platform"]
        metadata: {disable-legacy-endpoints: "true", "odd\u202ekey": "#!/bin/sh\necho ${HOME} \u009b\n"}
        labels: {team: shop, example.com/time: "12:30"}
        resourceLabels: {cost: shop, goog-gke-node-pool-provisioning-model: on-demand}
        resourceManagerTags: {tags: {tagKeys/1: tagValues/2}}
        tags: [web]
        taints: [{key: dedicated, effect: NO_EXECUTE}]
        nodeGroup: tenants
        soleTenantConfig: {minNodeCpus: 2, nodeAffinities: [{key: team, operator: IN, values: [shop]}]}
        reservationAffinity: {consumeReservationType: SPECIFIC_RESERVATION, key: compute.googleapis.com/reservation-name, values: [held]}
        shieldedInstanceConfig: {enableSecureBoot: true}
        workloadMetadataConfig: {mode: GKE_METADATA}
        loggingConfig: {variantConfig: {variant: MAX_THROUGHPUT}}
        gcfsConfig: {enabled: true}
        gvnic: {enabled: true}
        fastSocket: {enabled: true}
        confidentialNodes: {enabled: true, confidentialInstanceType: SEV}
        advancedMachineFeatures: {threadsPerCore: "1", enableNestedVirtualization: true, performanceMonitoringUnit: STANDARD}
        containerdConfig: *containerd
        linuxNodeConfig:
          sysctls: {net.core.somaxconn: "4096"}
          cgroupMode: CGROUP_MODE_V2
          hugepages: {hugepageSize2m: 4, hugepageSize1g: 1}
          transparentHugepageEnabled: TRANSPARENT_HUGEPAGE_ENABLED_NEVER
          transparentHugepageDefrag: TRANSPARENT_HUGEPAGE_DEFRAG_DEFER
          nodeKernelModuleLoading: {policy: ENFORCE_SIGNED_MODULES}
          accurateTimeConfig: {enablePtpKvmTimeSync: true}
          swapConfig: {enabled: true, encryptionConfig: {disabled: true}, bootDiskProfile: {swapSizeGib: "8"}}
        kubeletConfig:
          cpuManagerPolicy: static
          cpuCfsQuota: false
          cpuCfsQuotaPeriod: 50ms
          podPidsLimit: "4096"
          insecureKubeletReadonlyPortEnabled: true
          imageGcLowThresholdPercent: 50
          imageGcHighThresholdPercent: 70
          imageMinimumGcAge: 1m
          imageMaximumGcAge: 24h
          containerLogMaxSize: 50Mi
          containerLogMaxFiles: 3
          allowedUnsafeSysctls: [net.*]
          maxParallelImagePulls: 4
          singleProcessOomKill: true
          evictionMaxPodGracePeriodSeconds: 60
          topologyManager: {policy: restricted, scope: pod}
          memoryManager: {policy: Static}
          evictionSoft: {memoryAvailable: 200Mi, nodefsAvailable: 15%, nodefsInodesFree: 10%, imagefsAvailable: 20%, imagefsInodesFree: 10%, pidAvailable: 15%}
          evictionSoftGracePeriod: {memoryAvailable: 1m, nodefsAvailable: 1m, nodefsInodesFree: 1m, imagefsAvailable: 1m, imagefsInodesFree: 1m, pidAvailable: 1m}
          evictionMinimumReclaim: {memoryAvailable: 1%, nodefsAvailable: 1%, nodefsInodesFree: 1%, imagefsAvailable: 1%, imagefsInodesFree: 1%, pidAvailable: 1%}
    - name: slice
      status: RUNNING
      management: &managed {autoUpgrade: true, autoRepair: true}
      placementPolicy: {tpuTopology: 4x4}
      upgradeSettings: {maxUnavailable: 1, strategy: SURGE}
      config:
        machineType: ct5lp-hightpu-4t
        spot: true
        taints: [{key: google.com/tpu, value: present, effect: NO_SCHEDULE}]
        kubeletConfig: {podPidsLimit: "2048", insecureKubeletReadonlyPortEnabled: false}
    - name: flex
      status: RUNNING
      management: {autoUpgrade: true}
      autoscaling: {enabled: true, maxNodeCount: 4, locationPolicy: ANY}
      queuedProvisioning: {enabled: true}
      placementPolicy: {policyName: close-together}
      upgradeSettings: {strategy: SHORT_LIVED}
      config:
        machineType: g2-standard-4
        flexStart: true
        maxRunDuration: 3600s
        localNvmeSsdBlockConfig: {localSsdCount: 1}
        linuxNodeConfig: {swapConfig: {enabled: true, ephemeralLocalSsdProfile: {swapSizePercent: 10}}}
        taints: [{key: nvidia.com/gpu, value: present, effect: NO_SCHEDULE}]
        accelerators:
          - acceleratorType: nvidia-l4
            acceleratorCount: "1"
            gpuPartitionSize: 1g.5gb
            gpuSharingConfig: {gpuSharingStrategy: TIME_SHARING, maxSharedClientsPerGpu: "2"}
            gpuDriverInstallationConfig: {gpuDriverVersion: LATEST}
    - name: sandboxed
      status: RUNNING
      management: *managed
      autoscaling: {enabled: true, minNodeCount: 1, maxNodeCount: 3}
      networkConfig: {podIpv4CidrBlock: 10.16.0.0/16}
      config:
        machineType: n2-standard-4
        sandboxConfig: {type: GVISOR}
        labels: {sandbox.gke.io/runtime: gvisor, team: shop}
        taints: [{key: sandbox.gke.io/runtime, value: gvisor, effect: NO_SCHEDULE}]
        linuxNodeConfig: {swapConfig: {enabled: true, dedicatedLocalSsdProfile: {diskCount: "1"}}}
    - name: windows
      status: RUNNING
      management: *managed
      upgradeSettings: {strategy: BLUE_GREEN, blueGreenSettings: {standardRolloutPolicy: {batchNodeCount: 2}}}
      config: {machineType: n2-standard-4, imageType: WINDOWS_LTSC_CONTAINERD, localSsdCount: 1, preemptible: true, windowsNodeConfig: {osVersion: OS_VERSION_LTSC2022}}

- name: newer-window
  legacyAbac: {}
  location: us-east1
  status: RUNNING
  currentMasterVersion: 1.35.8-gke.1225000
  network: default
  networkConfig: {network: projects/p/global/networks/default}
  clusterIpv4Cidr: 10.4.0.0/14
  ipAllocationPolicy: {useRoutes: true}
  enableKubernetesAlpha: true
  binaryAuthorization: {enabled: true}
  loggingService: none
  monitoringService: none
  fleet: {project: "123456789012", preRegistered: true, membership: //gkehub.googleapis.com/projects/123456789012/locations/global/memberships/m}
  maintenancePolicy:
    window:
      recurringMaintenanceWindow: {windowStartTime: {hours: 2}, windowDuration: 28800s, recurrence: FREQ=DAILY}
      maintenanceExclusions: {"sale\n}\nresource \u009b": {startTime: "2026-11-20T00:00:00Z", endTime: "2026-12-01T00:00:00Z"}}

- name: piloted
  legacyAbac: {}
  location: us-east1
  status: RUNNING
  currentMasterVersion: 1.35.8-gke.1225000
  network: default
  networkConfig: {network: projects/p/global/networks/default, enableIntraNodeVisibility: true}
  ipAllocationPolicy: {useIpAliases: true, clusterIpv4CidrBlock: 10.4.0.0/14, servicesIpv4CidrBlock: 10.8.0.0/20}
  shieldedNodes: {enabled: true}
  maintenancePolicy: {window: {dailyMaintenanceWindow: {startTime: "13:00", duration: PT4H0M0S}}}
  autopilot:
    enabled: true
    workloadPolicyConfig: {allowNetAdmin: true}
    privilegedAdmissionConfig: {allowlistPaths: ["gke://*"]}
    clusterPolicyConfig: {noSystemMutation: true, noSystemImpersonation: true, noUnsafeWebhooks: true, noStandardNodePools: true}
