//! What commands print, and how they end.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

pub enum Exit {
    Fine,
    /// A check found something.
    Found,
}

impl Exit {
    pub fn found_if(found: bool) -> Self {
        if found { Self::Found } else { Self::Fine }
    }
}

/// Unlike `println!`, this does not panic on a closed pipe.
pub fn print(line: impl Display) -> Result<Exit> {
    writeln!(io::stdout(), "{line}")?;
    Ok(Exit::Fine)
}

/// One line of JSON.
pub fn print_json(value: &impl Serialize) -> Result<Exit> {
    print(serde_json::to_string(value)?)
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Drawn only on a terminal.
pub fn progress_bar(label: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {eta}");
    ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}

/// A bar that is told how much is done, and of how much.
pub fn progress(label: String) -> impl Fn(u64, u64) {
    let bar = progress_bar(label);
    move |done, all| {
        bar.set_length(all);
        bar.set_position(done);
    }
}
