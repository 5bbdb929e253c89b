//! `shm_exporter top`: the targets and findings of the status page, live in a terminal.

mod feed;
mod frame;
mod terminal;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use self::feed::Feed;
use self::frame::View;
use super::outcome::Outcome;
use super::view::ViewOptions;
use crate::config::Config;

#[derive(Args)]
pub struct Options {
    /// Print one reading and end, as it does when the output is no terminal
    #[arg(long)]
    once: bool,

    /// Time between two readings, from 1s to 1h
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = parse_interval)]
    interval: Duration,

    #[command(flatten)]
    view: ViewOptions,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_secs(1)..=Duration::from_secs(3600);
    let interval = humantime::parse_duration(text)
        .ok()
        .filter(|it| range.contains(it));
    interval.ok_or("give a time with its unit, from 1s to 1h")
}

pub fn run(options: &Options, config: &Config) -> Outcome {
    let feed = Feed::open(&options.view, config)?;
    if !options.once && io::stdout().is_terminal() && io::stdin().is_terminal() {
        terminal::run(feed, options.interval)?;
        return Ok(ExitCode::SUCCESS);
    }
    // A rate takes two readings.
    feed.read();
    std::thread::sleep(options.interval.min(Duration::from_secs(2)));
    let reading = feed.read();
    if let Err(why) = &reading.report {
        return Err(
            format!("there is no reading, because {why}; try again, or give --scan").into(),
        );
    }
    let mut output = io::stdout().lock();
    for line in frame::lines(&reading, &mut View::default(), None) {
        writeln!(output, "{}", line.text)?;
    }
    Ok(ExitCode::SUCCESS)
}
