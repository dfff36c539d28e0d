//! An SFTP session with a server: its channels, and what the server offers. `operations.rs` works on files through it.

mod channel;
mod operations;
mod packet;
mod striped;
mod wire;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use russh_sftp::extensions::{FSYNC, LIMITS, LimitsExtension};
use tokio::sync::OnceCell;
use typed_path::{UnixPath, UnixPathBuf};

use super::helper_shell::HelperShell;
use crate::error::Result;
use crate::exec::{Dialog, Sudo};
use crate::i18n::msg;
use crate::ssh::{self, ConnectionKind, Pool, Target};
use crate::sync::Lock;

use channel::Channel;
use packet::{Request, Response, Verb};
use wire::Wire;

const POSIX_RENAME: &str = "posix-rename@openssh.com";
/// Every release of its SFTP server since 5.1 starts its list of extensions with these.
const OPENSSH_GREETING: [&str; 3] = [POSIX_RENAME, "statvfs@openssh.com", "fstatvfs@openssh.com"];
/// What every server takes, and the most that OpenSSH does.
const CHUNKS: std::ops::RangeInclusive<u64> = 32_768..=261_120;
/// Whole pages, and less than the C library maps afresh for each of the server's requests.
const CHUNK_NEARBY: u64 = 124 << 10;
const DISTANT: Duration = Duration::from_millis(4);
const RUN_SFTP_SERVER: &str = "for cv_server in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec/ssh /usr/libexec \
    /usr/lib /run/current-system/sw/libexec; do [ ! -x $cv_server/sftp-server ] || exec $cv_server/sftp-server; done; exec sftp-server";

pub struct Remote {
    shell: HelperShell,
    main: Channel,
    channels: Mutex<Vec<Channel>>,
    /// How many channels have been asked for, granted or not.
    width_tried: tokio::sync::Mutex<usize>,
    turn: AtomicUsize,
    /// A gateway may allow fewer than its SFTP library states, so except on OpenSSH one file or folder is open at a time, as with `sftp`.
    only_handle: Option<tokio::sync::Mutex<()>>,
    /// A second connection, for cleaning up after the first was cut.
    spare: OnceCell<Result<Box<Remote>>>,
    machine: String,
    is_openssh: bool,
    /// Whether a request for a link names its target first, as OpenSSH has it against the standard.
    takes_target_first: OnceCell<bool>,

    home: UnixPathBuf,
    chunk: usize,
    handles_per_channel: usize,
    replaces_atomically: bool,
    can_sync: bool,
    is_distant: bool,
}

fn only_name(reply: Response) -> Option<UnixPathBuf> {
    Some(reply.names()?.pop()?.0)
}

impl Remote {
    pub async fn connect(
        pool: &Arc<Pool>,
        target: &Target,
        sudo: Option<Sudo>,
        max_wait: Option<Duration>,
    ) -> Result<Self> {
        let dialog = match &sudo {
            Some(sudo) => Dialog::open(pool, target, ConnectionKind::Bulk, Some(sudo), false)
                .await
                .inspect(|dialog| dialog.start(RUN_SFTP_SERVER))?,
            None => Dialog::plain(pool.session(target, ConnectionKind::Bulk, ssh::Request::Sftp).await?),
        };
        let connection = dialog.session().connection.clone();
        let host_key = connection.host_key().map(|key| format!("{key:?}"));
        let machine = host_key.unwrap_or_else(|| target.server.address());
        let (wire, greeting) = Wire::start(dialog, &target.server, max_wait);
        let here = UnixPath::new(".");
        let ask_for_home = || wire.ask(Request::new(Verb::RealPath).path(here));
        let ask_for_limits = || wire.ask(Request::extended(LIMITS));
        // Another server may not expect a request before its greeting.
        let (early_home, early_limits) = connection.is_openssh().then(|| (ask_for_home(), ask_for_limits())).unzip();
        let extensions = greeting.await?;
        let offers = |name: &str| extensions.iter().any(|offered| offered == name.as_bytes());
        let is_openssh = extensions.iter().take(OPENSSH_GREETING.len()).eq(OPENSSH_GREETING.map(str::as_bytes));
        let side = Arc::new(msg!("side-server", alias = &target.server.alias));
        let limits = offers(LIMITS).then(|| early_limits.unwrap_or_else(ask_for_limits));
        let home = early_home.unwrap_or_else(ask_for_home);
        let main = Channel { wire: Arc::new(wire), side, is_openssh };
        let home = main.value(here, home.await?, only_name)?;
        let limits: Option<LimitsExtension> = match limits {
            Some(reply) => main.value(here, reply.await?, Response::extension).ok(),
            None => None,
        };
        let stated = |read: fn(&LimitsExtension) -> u64| limits.as_ref().map(read).filter(|limit| *limit > 0);
        let is_distant = connection.round_trip() > DISTANT;
        let largest_chunk = if is_distant { *CHUNKS.end() } else { CHUNK_NEARBY };
        Ok(Self {
            shell: HelperShell::new(pool, target, sudo, max_wait),
            channels: Mutex::new(vec![main.clone()]),
            main,
            width_tried: 1.into(),
            turn: 0.into(),
            only_handle: (!is_openssh).then(Default::default),
            spare: OnceCell::new(),
            machine,
            is_openssh,
            takes_target_first: OnceCell::new(),
            home,

            chunk: stated(|limits| limits.max_read_len.min(limits.max_write_len))
                .unwrap_or(*CHUNKS.start())
                .min(largest_chunk) as usize,
            handles_per_channel: stated(|limits| limits.max_open_handles)
                .map_or(32, |handles| (handles / 2).clamp(1, 512) as usize),
            replaces_atomically: offers(POSIX_RENAME),
            can_sync: offers(FSYNC),
            is_distant,
        })
    }

    fn channel(&self) -> Channel {
        let channels = self.channels.locked();
        channels[self.turn.fetch_add(1, Relaxed) % channels.len()].clone()
    }

    /// Takes what channels the open connections have to spare, and does without the rest.
    async fn widen(&self, width: usize) {
        let mut tried = self.width_tried.lock().await;
        let HelperShell { pool, target, sudo, max_wait, .. } = &self.shell;
        if sudo.is_some() || !self.is_openssh || width <= *tried {
            return;
        }
        let spare = |_| async {
            let session = pool.spare_session(target, ConnectionKind::Bulk, ssh::Request::Sftp).await?;
            let (wire, greeting) = Wire::start(Dialog::plain(session), &target.server, *max_wait);
            greeting.await.ok()?;
            Some(Channel { wire: Arc::new(wire), ..self.main.clone() })
        };
        let opened = join_all((std::mem::replace(&mut *tried, width)..width).map(spare)).await;
        self.channels.locked().extend(opened.into_iter().flatten());
    }
}

/// The first byte is the reply's kind.
#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    use bytes::Bytes;

    let Some((kind, body)) = input.split_first() else { return };
    let reply = || Response { kind: *kind, body: Bytes::copy_from_slice(body) };
    assert!(reply().status().is_none() || body.len() >= 4);
    assert!(reply().meta().is_none_or(|meta| meta.mode <= 0o7777));
    assert!(reply().handle_or_data().is_none_or(|data| data.len() < body.len()));
    assert!(reply().offers().iter().map(Bytes::len).sum::<usize>() <= body.len());
    let _ = (reply().extension::<LimitsExtension>(), reply().extension::<russh_sftp::extensions::Statvfs>());
    let mut names = reply().names().unwrap_or_default();
    if super::unsafe_name(&mut names).is_none() {
        for (name, _) in &names {
            assert_eq!(UnixPath::new("/top").join(name).parent(), Some(UnixPath::new("/top")));
        }
    }
}
