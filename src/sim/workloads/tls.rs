//! This module gives each cluster a TLS listener, with a certificate from its own CA that is generated at startup.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::serve::Listener;
use base64::Engine;
use http::{HeaderMap, Method, Uri};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{ClusterRef, api};
use crate::sim::reply::parse_request;
use crate::sim::spec::Access;
use crate::sim::world::{Cluster, Shared};

/// Starts a server for each cluster that has a Kubernetes API, and writes its address or fleet membership into its document.
pub fn start_api_servers(shared: &Arc<Shared>, servers: &mut JoinSet<io::Result<()>>) -> io::Result<()> {
    for project in shared.world().projects.values_mut() {
        for cluster in &mut project.clusters {
            let Some(spec) = cluster.kubernetes.as_ref().map(|kubernetes| &kubernetes.spec) else { continue };
            if spec.gateway {
                let link = format!(
                    "//gkehub.googleapis.com/projects/{}/locations/global/memberships/{}",
                    project.id,
                    cluster.name()
                );
                cluster.document["fleet"] = json!({"project": project.id, "membership": link});
                continue;
            }
            let authority = CertificateAuthority::new().map_err(io::Error::other)?;
            let listener = crate::sim::listen((Ipv4Addr::LOCALHOST, 0).into())?;
            let server = TlsListener {
                acceptor: authority.acceptor.clone(),
                is_unreachable: spec.access == Access::Private,
                listener,
            };
            set_endpoint(cluster, server.local_addr()?, &authority.encoded);
            let cluster_ref = ClusterRef {
                project: project.id.clone(),
                location: cluster.location().into(),
                cluster: cluster.name().into(),
            };
            servers.spawn(server.serve(shared.clone(), cluster_ref));
        }
    }
    Ok(())
}

fn set_endpoint(cluster: &mut Cluster, address: SocketAddr, authority: &str) {
    let patch = json!({
        "endpoint": address,
        "masterAuth": {"clusterCaCertificate": authority},
        "privateClusterConfig": {"publicEndpoint": address},
        "controlPlaneEndpointsConfig": {"ipEndpointsConfig": {"publicEndpoint": address}},
    });
    json_patch::merge(&mut cluster.document, &patch);
}

struct CertificateAuthority {
    /// The CA certificate as base64-encoded PEM, which is how GKE returns it.
    encoded: String,
    acceptor: TlsAcceptor,
}

impl CertificateAuthority {
    fn new() -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, "fleetglass simulator");
        let (issuer, key) = (CertifiedIssuer::self_signed(own, KeyPair::generate()?)?, KeyPair::generate()?);
        let certificate =
            CertificateParams::new([Ipv4Addr::LOCALHOST.to_string()])?.signed_by(&key, &issuer)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let config = builder.with_single_cert(vec![certificate.into()], key)?;
        Ok(Self {
            encoded: base64::engine::general_purpose::STANDARD.encode(issuer.pem()),
            acceptor: Arc::new(config).into(),
        })
    }
}

struct TlsListener {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    is_unreachable: bool,
}

impl TlsListener {
    async fn serve(self, shared: Arc<Shared>, cluster_ref: ClusterRef) -> io::Result<()> {
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: bytes::Bytes| {
            api::handle_request(&shared, &cluster_ref, &parse_request(&method, &uri, &headers, &body))
        };
        axum::serve(self, axum::Router::new().fallback(handle)).await
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        while !self.is_unreachable {
            let (stream, peer) = Listener::accept(&mut self.listener).await;
            stream.set_nodelay(true).ok();
            if let Ok(secured) = self.acceptor.accept(stream).await {
                return (secured, peer);
            }
        }
        std::future::pending().await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
