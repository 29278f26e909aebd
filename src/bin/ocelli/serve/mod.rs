//! `ocelli serve`: OpenAI's protocol, as a thin layer over the library's parser and its batches.
//!
//! One thread serves every connection. Requests are read on a few others, and each model has one
//! that runs its batch.

mod access;
mod access_log;
mod answers;
mod catalog;
mod chat;
mod connections;
mod events;
mod extract;
mod fields;
mod intake;
mod log;
mod logprobs;
mod metrics;
mod policy;
mod refusal;
mod responses;
mod routes;
mod signals;
mod socket;
mod stamps;
mod worker;

use std::io::{self, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use self::access::Access;
use self::catalog::{Catalog, Names};
use self::connections::Connections;
use self::intake::Intake;
use self::log::Log;
use self::metrics::Metrics;
use self::policy::Policy;
use self::signals::Signals;
use crate::arguments::Serve;
use crate::failure::{Failure, Result};
use crate::terminal::note;

/// How long cancelled work gets to leave the engine before the process ends.
const WINDING_DOWN: Duration = Duration::from_secs(2);

/// What all requests share.
struct Server {
    access: Access,
    intake: Intake,
    policy: Policy,
    catalog: Catalog,
    metrics: Arc<Metrics>,
    log: Log,
}

pub fn serve(arguments: &Serve) -> Result<()> {
    // All that can be wrong with the flags comes first, so that it does not wait for a download.
    let access = Access::new(arguments)?;
    let policy = Policy::new(arguments.asking.to_options()?)?;
    let names = Names::new(&arguments.models, &arguments.aliases)?;
    let listener = TcpListener::bind((arguments.host, arguments.port)).map_err(|cause| {
        let Serve { host, port, .. } = arguments;
        Failure::Input(format!(
            "cannot listen on port {port} of {host}: {cause}; give another --port or --host"
        ))
    })?;

    let metrics = Arc::new(Metrics::new());
    let (catalog, mut threads) = Catalog::load(names, arguments, &policy, &metrics)?;
    let (log, logger) = Log::start().map_err(cannot_start)?;
    threads.push(logger);
    let server = Server { access, intake: Intake::new(arguments), policy, catalog, metrics, log };
    keep_panics_discreet();

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime =
        runtime.max_blocking_threads(intake::THREADS).enable_all().build().map_err(cannot_start)?;
    let outcome = runtime.block_on(listen(listener, server, arguments));
    // This drops every connection that is left, which cancels its request.
    runtime.shutdown_timeout(WINDING_DOWN);
    wait_for(&threads);
    outcome
}

async fn listen(listener: TcpListener, server: Server, arguments: &Serve) -> Result<()> {
    let mut signals = Signals::new().map_err(cannot_start)?;
    let address = listener.local_addr().map_err(cannot_start)?;
    let (metrics, log) = (Arc::clone(&server.metrics), server.log.clone());
    let connections =
        Connections::new(listener, routes::router(server), arguments).map_err(cannot_start)?;
    // A server is of use even if nobody reads this.
    let _ = writeln!(io::stdout(), "listening on http://{address}/v1");

    let closing = connections.accept_until(signals.next()).await;
    log.line("shutting down once the running answers have ended; signal again to stop".into());
    tokio::select! {
        () = closing.finish(|| metrics.is_busy()) => Ok(()),
        () = signals.next() => Err(Failure::Other("stopped by a second signal".into())),
    }
}

/// A panic's message may quote a prompt, so the log gets only its place.
fn keep_panics_discreet() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        note(format_args!("error: a fault in ocelli, at {place}"));
    }));
}

fn wait_for(threads: &[JoinHandle<()>]) {
    let started = Instant::now();
    while !threads.iter().all(JoinHandle::is_finished) && started.elapsed() < WINDING_DOWN {
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn cannot_start(cause: io::Error) -> Failure {
    Failure::Other(format!("cannot start the server: {cause}"))
}
