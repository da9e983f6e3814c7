//! `ebbtide serve` and `ebbtide check-config`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs, process};

use anyhow::{Context, Result};

use crate::config::{self, Config, logging};

#[derive(clap::Args)]
#[command(after_long_help = config::flag_summary())]
pub struct Settings {
    /// A file in redis.conf's syntax (`-` is standard input), then any setting as `--name value`
    #[arg(value_name = "CONFIG] [--NAME VALUE", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Settings {
    pub fn serve(&self) -> Result<()> {
        let config = Config::from_arguments(&self.arguments)?;
        env::set_current_dir(&config.dir).with_context(|| format!("dir {}", config.dir.display()))?;
        logging::start(&config)
            .with_context(|| format!("logfile {}", config.logfile.clone().unwrap_or_default().display()))?;
        let _pid_file = config.pidfile.clone().and_then(PidFile::create);
        let has_log_file = config.logfile.is_some();
        crate::server::run(config).inspect_err(|error| {
            if has_log_file {
                tracing::error!("{error:#}");
            }
        })
    }

    pub fn check(&self) -> Result<()> {
        let config = Config::from_arguments(&self.arguments)?;
        Ok(io::stdout().write_all(&config.summary())?)
    }
}

/// Holds the process id until it is dropped.
struct PidFile(PathBuf);

impl PidFile {
    /// A failure is only logged: stock files name a folder that ordinary users cannot write to.
    fn create(path: PathBuf) -> Option<Self> {
        if let Err(error) = fs::write(&path, format!("{}\n", process::id())) {
            tracing::warn!(%error, file = %path.display(), "Cannot write the pid file");
            return None;
        }
        Some(Self(path))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}
