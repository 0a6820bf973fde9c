//! A TLS server in front of the fake, under an authority made for the test.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

/// Also a proxy: whatever host `CONNECT` names, the tunnel ends here.
pub struct TlsFront {
    pub address: SocketAddr,
    /// The authority's certificate, as PEM.
    pub authority: String,
    /// The protocol that each handshake agreed on.
    pub protocols: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl TlsFront {
    pub fn start(upstream: SocketAddr) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "bqpolicy test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1", "iamcredentials.bqpolicy.localhost"].map(String::from));
        let certificate = names.unwrap().signed_by(&key, &authority).unwrap();
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .unwrap();
        // Google's servers prefer HTTP/2 too.
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, protocols) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let agreed = protocols.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, acceptor.clone(), upstream, agreed.clone()));
            }
        });
        Self { address, authority: authority.pem(), protocols, _runtime: runtime }
    }
}

async fn relay(
    mut client: TcpStream,
    acceptor: TlsAcceptor,
    upstream: SocketAddr,
    agreed: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let mut first = [0];
    client.peek(&mut first).await?;
    if first == *b"C" {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await?);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    let mut secured = acceptor.accept(client).await?;
    agreed
        .lock()
        .unwrap()
        .push(String::from_utf8_lossy(secured.get_ref().1.alpn_protocol().unwrap_or_default()).into());
    copy_bidirectional(&mut secured, &mut TcpStream::connect(upstream).await?).await.map(drop)
}
