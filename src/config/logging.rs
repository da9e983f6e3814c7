//! The process's log. Every event is one line, whatever a client managed to put into it.

use std::fmt::{self, Debug};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Registry, reload};

use super::table::{Config, LogFormat, LogLevel};

static LEVEL: OnceLock<reload::Handle<LogLevel, Registry>> = OnceLock::new();

/// Sends the process's events to the configured log. Fails if the log file cannot be written.
pub fn start(config: &Config) -> io::Result<()> {
    let file = config.logfile.as_ref().map(|file| config.dir.join(file));
    file.as_deref().map(open).transpose()?;
    // Opening the file for each line lets it be rotated without a signal.
    let writer = move || -> Box<dyn Write> {
        match file.as_deref().map(open) {
            None => Box::new(io::stdout()),
            Some(Ok(file)) => Box::new(file),
            Some(Err(_)) => Box::new(io::stderr()),
        }
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = match config.log_format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        format => lines.event_format(Line(format)).boxed(),
    };
    let (level, handle) = reload::Layer::new(config.loglevel);
    tracing::subscriber::set_global_default(Registry::default().with(level).with(lines))
        .map_err(io::Error::other)?;
    LEVEL.get_or_init(|| handle);
    report_ignored(&Config::default(), config);
    Ok(())
}

/// Follows a change of settings.
pub fn update(old: &Config, new: &Config) {
    if let Some(handle) = LEVEL.get() {
        handle.reload(new.loglevel).expect("the global subscriber lives as long as the process");
    }
    report_ignored(old, new);
}

fn report_ignored(old: &Config, new: &Config) {
    let names: Vec<_> = new.ignored.keys().copied().filter(|name| !old.ignored.contains_key(name)).collect();
    if !names.is_empty() {
        tracing::info!(directives = names.join(" "), "These directives have no effect in Ebbtide");
    }
}

fn open(file: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(file)
}

/// The two formats made of `key=value` fields.
struct Line(LogFormat);

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut line: Writer, event: &Event) -> fmt::Result {
        let for_people = self.0 == LogFormat::Text;
        let (time_key, level_key) = if for_people { ("", "") } else { ("timestamp=", "level=") };
        line.write_str(time_key)?;
        SystemTime.format_time(&mut line)?;
        write!(line, " {level_key}{}", event.metadata().level())?;
        let mut outcome = Ok(());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let text = format!("{value:?}").replace(char::is_control, " ");
            let is_one_word = text.starts_with('"') || !text.contains([' ', '"', '=']);
            outcome = outcome.and(match field.name() {
                "message" if for_people => write!(line, " {text}"),
                name if is_one_word => write!(line, " {name}={text}"),
                name => write!(line, " {name}={text:?}"),
            });
        });
        outcome.and(writeln!(line))
    }
}
