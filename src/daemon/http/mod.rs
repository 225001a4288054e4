//! The HTTP server, with limits that a slow or greedy client cannot get round.

mod guard;
mod routes;
mod upload;

use std::{sync::Arc, time::Duration};

use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{Screen, console, operator::Operator};

const MAX_CONNECTIONS: usize = 128;
/// The longest that a client may keep the server waiting for a header or for more of a body.
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, operator: Arc<Operator>, screen: Screen, token: Option<String>) {
    let guard =
        Arc::new(guard::Guard { token, allowed_hosts: operator.config.security.allowed_hosts.clone() });
    let router = routes::router(operator, console::router(screen))
        .layer(middleware::from_fn_with_state(guard, guard::admit));
    let [served, refused] = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely, which retrying at once would not cure.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        if let Ok(slot) = served.clone().try_acquire_owned() {
            let router = router.clone();
            tokio::spawn(async move { (converse(stream, router).await, slot) });
        } else if let Ok(slot) = refused.clone().try_acquire_owned() {
            tokio::spawn(async move { (timeout(Duration::from_secs(1), refuse(stream)).await, slot) });
        }
    }
}

async fn converse(stream: TcpStream, router: Router) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    let mut connection =
        Box::pin(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    // No connection holds its slot for ever, though an upload under way gets time to finish.
    if timeout(Duration::from_secs(60), connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(Duration::from_secs(300), connection).await;
    }
}

async fn refuse(mut stream: TcpStream) -> std::io::Result<()> {
    let body =
        format!(r#"{{"code":"too_many_connections","message":"more than {MAX_CONNECTIONS} connections"}}"#);
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    stream.shutdown().await?;
    // Closing on an unread request would reset the connection, and the client would lose the answer.
    while stream.read(&mut [0; 1024]).await? > 0 {}
    Ok(())
}
