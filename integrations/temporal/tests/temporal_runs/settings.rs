//! Settings, against a listener that stands in for the server.

use std::sync::Arc;
use std::time::Duration;

use rcgen::generate_simple_self_signed;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use workflow_temporal::{Config, Temporal};

use crate::portable::support::assert_mentions;

#[tokio::test]
async fn a_bad_setting_is_named_before_anything_is_sent() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let config = || Config::new().address(address.to_string());
    for (config, words) in [
        (config().address("127.0.0.1:port"), "`127.0.0.1:port` is not a `host:port`"),
        (config().address(format!("ftp://{address}")), "`ftp://`"),
        (config().address(format!("http://{address}")).tls(), "TLS is on"),
        (config().task_queue(""), "task queue"),
        (config().task_queue("q".repeat(201)), "1 to 200 bytes"),
        (config().heartbeat_timeout(Duration::from_millis(999)), "heartbeat timeout"),
        (config().heartbeat_timeout(Duration::from_secs(3_601)), "heartbeat timeout"),
    ] {
        assert_mentions(Temporal::connect(config).await.unwrap_err(), &[words]);
    }
}

#[tokio::test]
async fn tls_and_an_api_key_each_start_a_handshake() {
    const HANDSHAKE: u8 = 0x16;
    let plain = Config::new();
    for (config, secure) in
        [(plain.clone(), false), (plain.clone().tls(), true), (plain.api_key("secret"), true)]
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = config.address(listener.local_addr().unwrap().to_string());
        assert!(!format!("{config:?}").contains("secret"));
        let first_byte = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
        tokio::select! {
            byte = first_byte => assert_eq!(byte == HANDSHAKE, secure),
            connected = Temporal::connect(config) => panic!("nothing was sent: {connected:?}"),
        }
    }
}

#[tokio::test]
#[allow(deprecated, reason = "ring is the provider that the client is built with")]
async fn mutual_tls_needs_the_authority_the_name_and_the_identity() {
    let [server, client, stranger] = ["temporal.test", "client.test", "temporal.test"]
        .map(|name| generate_simple_self_signed([name.into()]).unwrap());
    let (provider, mut clients) =
        (Arc::new(rustls::crypto::ring::default_provider()), RootCertStore::empty());
    clients.add(client.cert.der().clone()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone()).build().unwrap();
    let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
    let mut tls = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![server.cert.der().clone()], key.into())
        .unwrap();
    tls.alpn_protocols = vec![b"h2".to_vec()];
    let acceptor = TlsAcceptor::from(Arc::new(tls));

    let anonymous = Config::new().tls_ca(server.cert.pem()).tls_server_name("temporal.test");
    let whole = anonymous.clone().tls_identity(client.cert.pem(), client.signing_key.serialize_pem());
    for (case, config, admitted) in [
        ("all three", whole.clone(), true),
        ("another authority", whole.clone().tls_ca(stranger.cert.pem()), false),
        ("another name", whole.tls_server_name("other.test"), false),
        ("no identity", anonymous, false),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = config.address(listener.local_addr().unwrap().to_string());
        let connecting = tokio::spawn(Temporal::connect(config));
        let handshake = acceptor.accept(listener.accept().await.unwrap().0).await;
        connecting.abort();
        assert_eq!(handshake.is_ok(), admitted, "{case}: {:?}", handshake.err());
    }
}
