//! A connection that gives up on a client that does not read, and that closes gently.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

/// A client that is silent for this long is not in the middle of sending.
const SILENCE: Duration = Duration::from_secs(1);

pub struct Socket {
    stream: TcpStream,
    timeout: Duration,
    /// Runs while a write finds no room.
    stall: Option<Pin<Box<Sleep>>>,
    /// Once our side is shut: the wait for more from the client, and when that must end.
    lingering: Option<(Pin<Box<Sleep>>, Instant)>,
}

impl Socket {
    pub fn new(stream: TcpStream, timeout: Duration) -> Self {
        // Without it, tokens only arrive in bunches.
        let _ = stream.set_nodelay(true);
        Self { stream, timeout, stall: None, lingering: None }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, timeout, stall, .. } = self.get_mut();
        let written = Pin::new(stream).poll_write_vectored(context, slices);
        if written.is_ready() {
            *stall = None;
            return written;
        }
        ready!(stall.get_or_insert_with(|| Box::pin(sleep(*timeout))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// Discards what the client still sends. Closing with a refused body unread would reset the
    /// connection, and the client would see that in place of the refusal.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, timeout, lingering, .. } = self.get_mut();
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(context))?;
        }
        let (silence, deadline) =
            lingering.get_or_insert_with(|| (Box::pin(sleep(SILENCE)), Instant::now() + *timeout));
        let mut discarded = [0; 16 << 10];
        while Instant::now() < *deadline {
            let mut buffer = ReadBuf::new(&mut discarded);
            match Pin::new(&mut *stream).poll_read(context, &mut buffer)? {
                Poll::Ready(()) if buffer.filled().is_empty() => break,
                Poll::Ready(()) => silence.as_mut().reset(Instant::now() + SILENCE),
                Poll::Pending => return silence.as_mut().poll(context).map(Ok),
            }
        }
        Poll::Ready(Ok(()))
    }
}
