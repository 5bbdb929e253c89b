//! Whose view `list` and `top` show: the daemon's, or one of their own.

use std::error::Error;

use clap::Args;

use super::daemon_client::{DaemonReport, ask_for_report};
use crate::config::Config;
use crate::discovery::Discovery;
use crate::http::ListenAddress;
use crate::procfs::Procfs;
use crate::targets::Collector;

#[derive(Args)]
pub struct ViewOptions {
    /// Look at the processes itself, with its own rights and --config, even if a daemon runs
    #[arg(long)]
    scan: bool,

    /// The address that the daemon was given, if any
    #[arg(
        long = "web.listen-address",
        value_name = "ADDR",
        conflicts_with = "scan"
    )]
    listen: Option<ListenAddress>,
}

impl ViewOptions {
    /// The error says why the command must look for itself, as the end of a sentence.
    pub fn ask_daemon(&self, config: &Config) -> Result<(ListenAddress, DaemonReport), String> {
        if self.scan {
            return Err("of --scan".into());
        }
        let address = config.server.address(self.listen.clone())?;
        ask_for_report(&address).map(|report| (address, report))
    }
}

/// Opens no device, since that would take a board's console from the daemon.
pub fn own_view(config: &Config) -> Result<(Discovery, Collector), Box<dyn Error>> {
    let mut sources = config.sources();
    sources.options.no_device_access = true;
    let discovery = Discovery::new(Procfs::default(), &config.discovery, &sources)?;
    Ok((discovery, Collector::new(config.collect_config())))
}
