//! Taking the queue out of its store and putting it back: backups, exports, and the recovery of a damaged store.

mod database;
mod export;
mod lost_retries;
mod pack;
mod recovery;
mod retirement;
mod unpack;

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use serde::Serialize;
use tokio::io::AsyncWrite;
use tokio_util::io::SyncIoBridge;

pub use database::accept_loss;
#[cfg(any(test, feature = "fuzzing"))]
pub use export::fuzz;
pub use export::{END_OF_INPUT, restore};
pub use pack::Contents;
pub use recovery::recover;
pub use retirement::write_final_backup;
pub use unpack::{has_manifest, is_backup, restore_backup};

use crate::app::App;
use crate::error::{Error, Result};
use crate::model::audit::Record;
use crate::pipeline::{Caller, Role};
use crate::sync::on_own_thread;

pub const LARGEST_FRAME: u32 = 256 << 10;

#[derive(Clone, Copy)]
pub enum Kind {
    Export,
    Backup,
}

/// Puts its length before each piece, so that the reader can tell the end of the bytes from a cut.
struct Frames<W>(W);

impl<W: Write> Write for Frames<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let frame = &bytes[..bytes.len().min(LARGEST_FRAME as usize)];
        if !frame.is_empty() {
            self.0.write_all(&(frame.len() as u32).to_be_bytes())?;
            self.0.write_all(frame)?;
        }
        Ok(frame.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// For what is done with no daemon, by whoever runs the command.
fn operator_record(action: &'static str) -> Record {
    Caller { name: Some(crate::platform::user_name()), ..Caller::new(Role::Operator) }.record_of(action)
}

fn write_outcome(out: &mut impl Write, outcome: &Result<impl Serialize>) -> io::Result<()> {
    serde_json::to_writer(&mut *out, outcome)?;
    out.write_all(b"\n").and_then(|()| out.flush())
}

/// To a client. An export goes as its lines, and a backup as frames and an empty one. A last line says how it went.
pub async fn send(app: Arc<App>, kind: Kind, client: impl AsyncWrite + Unpin + Send + 'static) -> Result<()> {
    let mut out = BufWriter::with_capacity(LARGEST_FRAME as usize, SyncIoBridge::new(client));
    on_own_thread(move || {
        let written = match kind {
            Kind::Export => {
                let counts = export::export(&app, &mut out).map(|jobs| (jobs, jobs));
                write_outcome(&mut out, &counts)
            }
            Kind::Backup => {
                let contents = pack::write_while_running(&app, Frames(&mut out));
                out.write_all(&0_u32.to_be_bytes()).and_then(|()| write_outcome(&mut out, &contents))
            }
        };
        written.map_err(Error::internal)
    })
    .await
}
