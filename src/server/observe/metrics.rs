//! The Prometheus endpoint: INFO's numbers, and series by command, database and error.
//!
//! It has its own few threads, and each scrape a limit on size and time, so it cannot hold up requests.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::server::info::{Field, Report};
use crate::server::net::listen::resolve;
use crate::server::state::Server;

const THREADS: usize = 4;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::server) fn start(server: &Arc<Server>) -> Result<()> {
    let config = server.config();
    let (host, port) = (&config.metrics_bind, config.metrics_port);
    if port == 0 {
        return Ok(());
    }
    let listener = resolve(host, port).and_then(TcpListener::bind);
    let listener = listener.with_context(|| format!("cannot serve metrics on {host}, port {port}"))?;
    for _ in 0..THREADS {
        let (listener, server) = (listener.try_clone()?, Arc::downgrade(server));
        thread::Builder::new().name("ebbtide-metrics".into()).spawn(move || serve(&listener, &server))?;
    }
    tracing::info!(host, port, "Serving metrics");
    Ok(())
}

fn serve(listener: &TcpListener, server: &Weak<Server>) {
    for stream in listener.incoming() {
        let Some(server) = server.upgrade() else { return };
        match stream.map(|stream| answer(stream, &server)) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::debug!(%error, "A scrape failed"),
            // Most likely there are no descriptors left, which trying again at once would not change.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn answer(mut stream: TcpStream, server: &Server) -> io::Result<()> {
    let (status, body) = match wants_metrics(&mut stream)? {
        true => ("200 OK", page(server)),
        false => ("404 Not Found", "Only GET /metrics is served.\n".into()),
    };
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(
        format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
    )
}

fn wants_metrics(stream: &mut TcpStream) -> io::Result<bool> {
    let (mut head, mut len, deadline) = ([0; MAX_REQUEST_BYTES], 0, Instant::now() + TIMEOUT);
    loop {
        // A timeout of zero is an error, as is wanted here.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut head[len..])? {
            0 => return Err(io::Error::other("the request is incomplete or too large")),
            count => len += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head[..len]).map_err(|error| io::Error::other(error.to_string()))?.is_complete() {
            let path = request.path.and_then(|target| target.split('?').next());
            return Ok(request.method == Some("GET") && path == Some("/metrics"));
        }
    }
}

/// Text in the exposition format. No label's value comes from a client unchecked, so none needs escaping.
#[derive(Default)]
struct Page(String);

impl Page {
    /// A metric whose name ends in `_total` is a counter.
    fn declare(&mut self, name: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# TYPE ebbtide_{name} {kind}\n");
    }

    fn series(
        &mut self,
        name: &str,
        label: &str,
        samples: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        self.declare(name);
        for (which, value) in samples {
            self.0 += &format!("ebbtide_{name}{{{label}=\"{which}\"}} {value}\n");
        }
    }
}

fn page(server: &Server) -> String {
    let (mut page, report) = (Page::default(), Report::of(server));
    for Field { name, value, is_counter } in report.fields() {
        // An id may happen to read as a number, but it is longer than any.
        if value.len() <= 20 && value.parse::<f64>().is_ok_and(f64::is_finite) {
            let name =
                if is_counter { format!("{}_total", name.trim_start_matches("total_")) } else { name.into() };
            page.declare(&name);
            page.0 += &format!("ebbtide_{name} {value}\n");
        }
    }
    let commands = server.observed.counters.commands();
    page.series("command_calls_total", "command", commands.iter().map(|each| (each.name, each.calls)));
    page.series(
        "command_seconds_total",
        "command",
        commands.iter().map(|each| (each.name, each.nanos as f64 / 1e9)),
    );
    page.series("command_failed_total", "command", commands.iter().map(|each| (each.name, each.failed)));
    page.series("command_rejected_total", "command", commands.iter().map(|each| (each.name, each.rejected)));
    page.series("errors_total", "code", server.observed.counters.errors());

    let stats = report.stats(server);
    let databases = || stats.databases.iter().enumerate().filter(|&(index, db)| index == 0 || db.keys > 0);
    page.series("db_keys", "db", databases().map(|(index, db)| (index, db.keys)));
    page.series("db_keys_expiring", "db", databases().map(|(index, db)| (index, db.keys_with_deadline)));
    page.series(
        "db_avg_ttl_seconds",
        "db",
        databases().map(|(index, db)| (index, db.mean_ttl.as_secs_f64())),
    );

    // Fixed bounds, each the end of one of the histogram's own buckets, so that rates can be taken.
    page.0 += "# TYPE ebbtide_expire_lag_seconds histogram\n";
    let lag = &stats.expiry.lag;
    for bound in (1..=16).map(|power| Duration::from_millis((1 << power) - 1)) {
        let count: u64 = lag.buckets().filter(|&(lag, _)| lag <= bound).map(|(_, count)| count).sum();
        page.0 +=
            &format!("ebbtide_expire_lag_seconds_bucket{{le=\"{:.3}\"}} {count}\n", bound.as_secs_f64());
    }
    for name in ["bucket{le=\"+Inf\"}", "count"] {
        page.0 += &format!("ebbtide_expire_lag_seconds_{name} {}\n", lag.count());
    }
    page.0
}
