//! Tracks the phase of each connection, and limits how long a client may take over each phase.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Covers the TLS handshake and the first request, or a later request from its first byte.
    Receiving,
    Working,
    Sending,
    Idle,
}

impl Phase {
    fn limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Receiving => 10,
            // This is above the longest scrape timeout.
            Self::Working => 130,
            Self::Sending => 30,
            // This is above any usual scrape interval, so that a scraper needs only one handshake.
            Self::Idle => 90,
        })
    }
}

#[derive(Clone, Copy)]
pub struct ConnectionState {
    pub phase: Phase,
    pub since: Instant,
    /// Since when a write has been waiting for the client to read, if one is.
    pub blocked_since: Option<Instant>,
    /// Whether a request on this connection has passed access control. Health checks do not count.
    pub is_authorized: bool,
    /// Whether the response body is still being produced, so that a flush does not end the phase.
    has_more: bool,
}

/// The state of one connection, shared by its task and the accept loop.
pub struct Progress(Mutex<ConnectionState>);

impl Progress {
    pub fn new() -> Self {
        Self(Mutex::new(ConnectionState {
            phase: Phase::Receiving,
            since: Instant::now(),
            blocked_since: None,
            is_authorized: false,
            has_more: false,
        }))
    }

    pub fn state(&self) -> ConnectionState {
        *self.0.lock()
    }

    pub fn enter(&self, phase: Phase) {
        let mut state = self.0.lock();
        (state.phase, state.since) = (phase, Instant::now());
    }

    /// Enters `Sending`, which lasts until the guard is dropped and the stream is then flushed.
    pub fn start_sending(self: &Arc<Self>) -> SendGuard {
        self.enter(Phase::Sending);
        self.0.lock().has_more = true;
        SendGuard(Arc::clone(self))
    }

    pub fn mark_authorized(&self) {
        self.0.lock().is_authorized = true;
    }

    fn record_write<T>(&self, outcome: Poll<T>) -> Poll<T> {
        let blocked_since = &mut self.0.lock().blocked_since;
        *blocked_since = outcome
            .is_pending()
            .then(|| blocked_since.unwrap_or_else(Instant::now));
        outcome
    }

    fn advance(&self, from: Phase, to: Phase) {
        let state = self.state();
        if state.phase == from && !state.has_more {
            self.enter(to);
        }
    }

    /// Runs `exchange` until it ends, or returns `None` once a phase takes too long. Only
    /// `exchange` may change the phase, since the timer is reset only when it is polled.
    pub async fn limit<T>(&self, exchange: impl Future<Output = T>) -> Option<T> {
        let mut exchange = std::pin::pin!(exchange);
        let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let race = std::future::poll_fn(|context| {
            if let Poll::Ready(outcome) = exchange.as_mut().poll(context) {
                return Poll::Ready(Some(outcome));
            }
            let ConnectionState { phase, since, .. } = self.state();
            if timer.deadline() != since + phase.limit() {
                timer.as_mut().reset(since + phase.limit());
            }
            timer.as_mut().poll(context).map(|()| None)
        });
        race.await
    }
}

/// Closes a connection at once, from any thread. Each request has one among its extensions, since
/// a body is not polled while its client reads nothing, and so cannot end the connection by failing.
#[derive(Clone, Default)]
pub struct Disconnect(Arc<Notify>);

impl Disconnect {
    pub fn now(&self) {
        self.0.notify_one();
    }

    pub async fn requested(&self) {
        self.0.notified().await;
    }
}

/// Makes closing `stream` a reset if an answer is unfinished. The kernel then drops what the client
/// has not read, and an HTTP/1.0 client cannot take a part of the answer for the whole.
pub fn reset_if_unfinished(stream: &TcpStream, progress: &Progress) {
    if progress.state().phase == Phase::Sending {
        drop(stream.set_zero_linger());
    }
}

pub struct SendGuard(Arc<Progress>);

impl Drop for SendGuard {
    fn drop(&mut self) {
        self.0.0.lock().has_more = false;
    }
}

/// A stream that tells `Progress` when a request begins and when a response has been sent.
pub struct TrackedStream<S>(pub S, pub Arc<Progress>);

impl<S: AsyncRead + Unpin> AsyncRead for TrackedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        self.1.advance(Phase::Idle, Phase::Receiving);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TrackedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.0).poll_write(context, bytes);
        self.1.record_write(outcome)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = Pin::new(&mut self.0).poll_write_vectored(context, slices);
        self.1.record_write(outcome)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.0).poll_flush(context);
        ready!(self.1.record_write(outcome))?;
        self.1.advance(Phase::Sending, Phase::Idle);
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// How long a client lasts that is sent `length` bytes, reads none, and sends a byte at `sends`.
    async fn seconds_until_cut(length: usize, sends: &[u64]) -> u64 {
        let (mut client, server) = duplex(100);
        let (progress, started) = (Arc::new(Progress::new()), Instant::now());
        let mut server = TrackedStream(server, Arc::clone(&progress));
        let exchange = async {
            if length > 0 {
                progress.enter(Phase::Sending);
                server.write_all(&vec![0; length]).await?;
                server.flush().await?;
            }
            server.read_to_end(&mut Vec::new()).await
        };
        let trickle = async {
            for &second in sends {
                tokio::time::sleep_until(started + Duration::from_secs(second)).await;
                client.write_all(b"G").await.unwrap();
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = progress.limit(exchange) => assert!(outcome.is_none()),
            () = trickle => {}
        }
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn each_phase_ends_at_its_limit_however_the_client_trickles() {
        assert_eq!(seconds_until_cut(0, &[3, 6, 9]).await, 10);
        assert_eq!(seconds_until_cut(1000, &[]).await, 30);
        assert_eq!(seconds_until_cut(10, &[]).await, 90);
        assert_eq!(seconds_until_cut(10, &[20, 25, 29]).await, 30);
    }
}
