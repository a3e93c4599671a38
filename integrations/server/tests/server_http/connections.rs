//! The limits on connections, over loopback sockets.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, pause, resume, sleep, timeout};
use workflow_core::store::MemoryStore;
use workflow_core::{RunError, RunOptions, Runner};
use workflow_server::Server;

use crate::workflows;

/// Shorter than the server's limits, so that only `skip` reaches them.
const PATIENCE: Duration = Duration::from_secs(25);
const HEALTH: &str = "GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n";

/// With small buffers, which a peer that does not read soon fills.
fn socket() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_send_buffer_size(64 << 10).unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    socket
}

fn serve(server: Server) -> SocketAddr {
    let socket = socket();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(server.serve_until(socket.listen(128).unwrap(), std::future::pending()));
    address
}

/// The clock runs otherwise, since a paused one would jump while bytes are on their way.
async fn skip(seconds: u64) {
    pause();
    sleep(Duration::from_secs(seconds)).await;
    resume();
}

fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

struct Peer(TcpStream);

impl Peer {
    async fn sending(address: SocketAddr, text: &str) -> Self {
        let mut peer = Self(socket().connect(address).await.unwrap());
        peer.send(text).await;
        peer
    }

    async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    async fn until(&mut self, end: &str) -> String {
        let mut text = Vec::new();
        while !text.ends_with(end.as_bytes()) {
            let byte = timeout(PATIENCE, self.0.read_u8()).await.expect("the server is silent");
            text.push(byte.unwrap_or_else(|_| panic!("closed after {}", text.escape_ascii())));
        }
        String::from_utf8(text).unwrap()
    }

    /// What comes until the connection is closed or reset.
    async fn rest(mut self) -> String {
        let mut text = Vec::new();
        let _ = timeout(PATIENCE, self.0.read_to_end(&mut text)).await.expect("the connection stays open");
        String::from_utf8(text).unwrap()
    }
}

#[tokio::test]
async fn past_the_limit_a_connection_gets_a_503_until_one_closes() {
    let address = serve(Server::new().max_connections(2));
    let (first, mut second) = (Peer::sending(address, "").await, Peer::sending(address, "").await);
    for _ in 0..300 {
        let reply = Peer::sending(address, HEALTH).await.rest().await;
        let parts = ["HTTP/1.1 503", "retry-after: 1", "limit of 2 connections"];
        assert!(parts.iter().all(|part| reply.contains(part)), "{reply}");
    }
    second.send(HEALTH).await;
    second.until("200 OK").await;

    drop(first);
    let served = async { while Peer::sending(address, HEALTH).await.until("\r\n").await.contains("503") {} };
    timeout(PATIENCE, served).await.expect("the closed connection still counts");
}

#[tokio::test]
async fn headers_have_75_seconds_to_arrive() {
    let address = serve(Server::new());
    let silent = Peer::sending(address, "").await;
    let mut dripping = Peer::sending(address, "GET /health HTTP/1.1\r\nx: ").await;
    let mut slow = Peer::sending(address, HEALTH.trim_end()).await;
    let mut idle = Peer::sending(address, HEALTH).await;
    idle.until("}").await;

    skip(40).await;
    dripping.send("y").await;
    slow.send("\r\n\r\n").await;
    slow.until("200 OK").await;
    skip(36).await;
    for peer in [silent, dripping, idle] {
        assert_eq!(peer.rest().await, "");
    }
}

#[tokio::test]
async fn headers_have_at_most_64_kibibytes() {
    let address = serve(Server::new());
    let padded = |bytes| format!("GET /health HTTP/1.1\r\nhost: localhost\r\nx: {}", "y".repeat(bytes));
    Peer::sending(address, &(padded(65_000) + "\r\n\r\n")).await.until("200 OK").await;
    Peer::sending(address, &padded(65_536)).await.until("431 Request Header Fields Too Large").await;
}

#[tokio::test]
async fn a_gigabyte_is_cut_off_in_the_headers_or_the_body() {
    let address = serve(workflows::all(None));
    let chunked =
        "POST /workflows/echo/run HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n";
    for head in ["GET /health HTTP/1.1\r\nx: ".to_owned(), format!("{chunked}40000000\r\n")] {
        let (mut peer, mebibyte, mut sent) = (Peer::sending(address, &head).await, vec![b'y'; 1 << 20], 0);
        while sent < 1_024 && timeout(PATIENCE, peer.0.write_all(&mebibyte)).await.unwrap().is_ok() {
            sent += 1;
        }
        assert!(sent < 16, "{sent} MiB were taken after {head:?}");
    }
}

#[tokio::test]
async fn a_body_that_stalls_gets_a_408_and_loses_its_connection() {
    let address = serve(workflows::all(None));
    let head = "POST /workflows/echo/run HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n";
    let mut peer = Peer::sending(address, &format!("{head}expect: 100-continue\r\n\r\n")).await;
    peer.until("100 Continue\r\n\r\n").await;
    skip(61).await;
    assert!(peer.rest().await.starts_with("HTTP/1.1 408"));
}

#[tokio::test]
async fn a_peer_that_never_reads_loses_its_connection() {
    let address = serve(workflows::all(None));
    let body = json!({ "start_event": { "a": "x".repeat(2 << 20) } }).to_string();
    let mut peer = Peer::sending(address, &post("/workflows/echo/run", &body)).await;
    peer.until("200 OK").await;
    // The time counts from the last write, and the buffers may still have had room.
    for _ in 0..3 {
        skip(61).await;
    }
    assert!(peer.rest().await.len() < 1 << 20);
}

#[tokio::test]
async fn a_peer_may_pause_for_less_than_a_minute() {
    let address = serve(workflows::all(None));
    let body = json!({ "start_event": { "a": "x".repeat(2 << 20) } }).to_string();
    let request = post("/workflows/echo/run", &body).replacen("host", "connection: close\r\nhost", 1);
    let mut peer = Peer::sending(address, &request).await;
    peer.until("200 OK").await;
    for _ in 0..5 {
        skip(10).await;
    }
    assert!(peer.rest().await.len() > 2 << 20);
}

#[tokio::test(start_paused = true)]
async fn work_has_20_seconds_once_the_server_is_told_to_stop() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let runner = Runner::new(workflows::Slow).store(MemoryStore::new());
    let run = runner.start_with((), RunOptions::new()).await.unwrap();
    let (began, server) = (Instant::now(), Server::new().workflow("slow", runner));
    server.serve_until(listener, async {}).await.unwrap();
    assert_eq!((began.elapsed().as_secs(), run.await), (20, Err(RunError::Stopped)));
}

#[tokio::test]
async fn a_reply_or_a_stream_may_be_silent_for_as_long_as_its_run() {
    let address = serve(workflows::all(None).heartbeat(Duration::ZERO));
    let mut waiting = Peer::sending(address, &post("/workflows/chat/run", r#"{"handler_id":"a"}"#)).await;
    let follow = "GET /events/a HTTP/1.1\r\nhost: localhost\r\n\r\n";
    let mut reader = loop {
        let mut reader = Peer::sending(address, follow).await;
        if !reader.until("\r\n").await.contains("404") {
            break reader;
        }
    };
    skip(3_600).await;
    let bye = json!({ "event": { "type": "Say", "value": { "text": "bye" } } }).to_string();
    Peer::sending(address, &post("/events/a", &bye)).await.until("200 OK").await;
    waiting.until("200 OK").await;
    reader.until("StopEvent").await;
}
