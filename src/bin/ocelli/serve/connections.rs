//! Accepting connections, and letting them end.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::socket::Socket;
use crate::arguments::Serve;

const HEADER_BYTES: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(100);

pub struct Connections {
    listener: TcpListener,
    router: Router,
    room: Arc<Semaphore>,
    timeout: Duration,
}

/// The connections that were open when the server stopped listening.
pub struct Closing {
    open: GracefulShutdown,
    timeout: Duration,
}

impl Connections {
    pub fn new(
        listener: std::net::TcpListener,
        router: Router,
        arguments: &Serve,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener: TcpListener::from_std(listener)?,
            router,
            room: Arc::new(Semaphore::new(arguments.max_connections.into())),
            timeout: Duration::from_millis(arguments.client_timeout_ms.into()),
        })
    }

    pub async fn accept_until(self, stop: impl Future<Output = ()>) -> Closing {
        let (open, mut stop) = (GracefulShutdown::new(), pin!(stop));
        let mut http = http1::Builder::new();
        // The wait for the next request's headers is also how long a connection may be idle.
        http.timer(TokioTimer::new()).header_read_timeout(self.timeout).max_buf_size(HEADER_BYTES);
        loop {
            let (stream, place) = tokio::select! {
                accepted = self.accept() => accepted,
                () = &mut stop => return Closing { open, timeout: self.timeout },
            };
            let socket = TokioIo::new(Socket::new(stream, self.timeout));
            let service = TowerToHyperService::new(self.router.clone());
            let connection = open.watch(http.serve_connection(socket, service));
            // A connection fails only by its client's doing.
            tokio::spawn(async move { drop((connection.await, place)) });
        }
    }

    async fn accept(&self) -> (TcpStream, OwnedSemaphorePermit) {
        let place = Arc::clone(&self.room).acquire_owned().await.expect("it is never closed");
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => return (stream, place),
                // The client has gone already, or no descriptor is free for now.
                Err(_) => sleep(PAUSE).await,
            }
        }
    }
}

impl Closing {
    /// Waits for every answer to be written, and then no longer than the timeout for slow readers.
    pub async fn finish(self, is_busy: impl Fn() -> bool) {
        let patience = async {
            let mut last_busy = Instant::now();
            while last_busy.elapsed() < self.timeout {
                sleep(PAUSE).await;
                if is_busy() {
                    last_busy = Instant::now();
                }
            }
        };
        tokio::select! {
            () = self.open.shutdown() => {}
            () = patience => {}
        }
    }
}
