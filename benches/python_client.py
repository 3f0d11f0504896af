"""Lists clusters with Google's Python client: URL PROJECT... Prints the count of pools, and the seconds after imports."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from google.cloud import container_v1
from google.cloud.container_v1.services.cluster_manager.transports import ClusterManagerRestTransport
from google.oauth2.credentials import Credentials

url, *projects = sys.argv[1:]
began = time.perf_counter()
transport = ClusterManagerRestTransport(host=url, credentials=Credentials("placeholder"), url_scheme="http")
client = container_v1.ClusterManagerClient(transport=transport)
with ThreadPoolExecutor(64) as threads:
    replies = list(threads.map(lambda id: client.list_clusters(parent=f"projects/{id}/locations/-"), projects))
print(sum(len(cluster.node_pools) for reply in replies for cluster in reply.clusters), time.perf_counter() - began)
