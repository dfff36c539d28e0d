//! SFTP packets, below russh-sftp's client: it reads names and handles as UTF-8, which they need not be.

use bytes::{Buf, BufMut, Bytes};
use russh_sftp::protocol::{FileAttributes, OpenFlags};
use serde::de::DeserializeOwned;
use typed_path::{UnixPath, UnixPathBuf};

use crate::fs::{Access, Attributes, FileKind, Meta};

const HAS_EXTENDED_ATTRIBUTES: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub enum Verb {
    Init = 1,
    Open = 3,
    Close = 4,
    Read = 5,
    Write = 6,
    LinkStat = 7,
    HandleStat = 8,
    Set = 9,
    HandleSet = 10,
    OpenFolder = 11,
    ReadFolder = 12,
    Remove = 13,
    MakeFolder = 14,
    RemoveFolder = 15,
    RealPath = 16,
    Stat = 17,
    Rename = 18,
    ReadLink = 19,
    MakeLink = 20,
    Extended = 200,
}

/// Its length and id are filled in when it is sent.
pub struct Request {
    head: Vec<u8>,
    data: Bytes,
}

impl Request {
    pub fn new(verb: Verb) -> Self {
        let mut head = Vec::with_capacity(160);
        head.extend([0, 0, 0, 0, verb as u8, 0, 0, 0, 0]);
        Self { head, data: Bytes::new() }
    }

    pub fn extended(name: &str) -> Self {
        Self::new(Verb::Extended).bytes(name.as_bytes())
    }

    pub fn open(path: &UnixPath, access: Access) -> Self {
        let (flags, mode) = match access {
            Access::Read => (OpenFlags::READ, None),
            Access::Create { mode } => (OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE, Some(mode)),
            Access::Continue => (OpenFlags::WRITE, None),
            Access::Overwrite { mode } => (OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE, Some(mode)),
        };
        Self::new(Verb::Open).path(path).number(flags.bits()).attributes(Attributes { mode, ..Attributes::default() })
    }

    pub fn make_folder(path: &UnixPath, mode: u32) -> Self {
        Self::new(Verb::MakeFolder).path(path).attributes(Attributes { mode: Some(mode), ..Attributes::default() })
    }

    pub fn read(handle: &[u8], offset: u64, length: usize) -> Self {
        Self::new(Verb::Read).bytes(handle).offset(offset).number(length as u32)
    }

    pub fn write(handle: &[u8], offset: u64, data: Bytes) -> Self {
        let head = Self::new(Verb::Write).bytes(handle).offset(offset).number(data.len() as u32).head;
        Self { head, data }
    }

    fn number(mut self, number: u32) -> Self {
        self.head.put_u32(number);
        self
    }

    fn offset(mut self, offset: u64) -> Self {
        self.head.put_u64(offset);
        self
    }

    pub fn bytes(self, bytes: &[u8]) -> Self {
        let mut request = self.number(bytes.len() as u32);
        request.head.extend_from_slice(bytes);
        request
    }

    pub fn path(self, path: &UnixPath) -> Self {
        self.bytes(path.as_bytes())
    }

    pub fn attributes(mut self, Attributes { mode, modified, owner }: Attributes) -> Self {
        let (uid, gid) = owner.unzip();
        let attributes = FileAttributes {
            size: None,
            user: None,
            group: None,
            uid,
            gid,
            permissions: mode,
            atime: modified,
            mtime: modified,
        };
        self.head.extend(russh_sftp::ser::to_bytes(&attributes).unwrap_or_default());
        self
    }

    pub fn encode(mut self, id: u32) -> [Bytes; 2] {
        let length = (self.head.len() - 4 + self.data.len()) as u32;
        self.head[..4].copy_from_slice(&length.to_be_bytes());
        self.head[5..9].copy_from_slice(&id.to_be_bytes());
        [self.head.into(), self.data]
    }
}

/// What follows a reply's id. Reading gives `None` where it is not what was asked for.
pub struct Response {
    pub kind: u8,
    pub body: Bytes,
}

impl Response {
    pub const VERSION: u8 = 2;
    const STATUS: u8 = 101;
    const HANDLE: u8 = 102;
    const DATA: u8 = 103;
    const NAMES: u8 = 104;
    const ATTRIBUTES: u8 = 105;

    /// Not russh-sftp's `Status`, which refuses the short form and the later codes that some servers send.
    pub fn status(&self) -> Option<(u32, String)> {
        let mut body = (self.kind == Self::STATUS).then(|| self.body.clone())?;
        Some((body.try_get_u32().ok()?, String::from_utf8_lossy(&string(&mut body).unwrap_or_default()).into_owned()))
    }

    pub fn handle_or_data(mut self) -> Option<Bytes> {
        string(&mut self.body).filter(|_| matches!(self.kind, Self::HANDLE | Self::DATA))
    }

    pub fn meta(mut self) -> Option<Meta> {
        meta(&mut self.body).filter(|_| self.kind == Self::ATTRIBUTES)
    }

    pub fn names(mut self) -> Option<Vec<(UnixPathBuf, Meta)>> {
        let count = self.body.try_get_u32().ok().filter(|_| self.kind == Self::NAMES)?;
        let body = &mut self.body;
        let mut entry = || {
            let name = string(body)?;
            let _long_form = string(body)?;
            Some((UnixPathBuf::from(name.to_vec()), meta(body)?))
        };
        (0..count).map(|_| entry()).collect()
    }

    pub fn extension<T: DeserializeOwned>(mut self) -> Option<T> {
        russh_sftp::de::from_bytes(&mut self.body).ok()
    }

    /// The extensions that a greeting names.
    pub fn offers(mut self) -> Vec<Bytes> {
        std::iter::from_fn(|| string(&mut self.body)).step_by(2).collect()
    }
}

fn string(body: &mut Bytes) -> Option<Bytes> {
    let length = body.try_get_u32().ok()? as usize;
    (length <= body.len()).then(|| body.split_to(length))
}

fn meta(body: &mut Bytes) -> Option<Meta> {
    let flags = u32::from_be_bytes(*body.first_chunk()?);
    let found: FileAttributes = russh_sftp::de::from_bytes(body).ok()?;
    if flags & HAS_EXTENDED_ATTRIBUTES != 0 {
        for _ in 0..body.try_get_u32().ok()? {
            string(body).and(string(body)).map(drop)?;
        }
    }
    let mode = found.permissions.unwrap_or(0);
    Some(Meta {
        kind: FileKind::of_mode(mode),
        size: found.size.unwrap_or(0),
        mode: mode & 0o7777,
        modified: found.mtime.unwrap_or(0),
        nanoseconds: 0,
        owner: found.uid.zip(found.gid),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn body(request: Request) -> Bytes {
        request.encode(0)[0].slice(9..)
    }

    #[test]
    fn names_and_handles_keep_their_bytes() {
        let attributes = |request: Request| {
            request.number(HAS_EXTENDED_ATTRIBUTES | 4).number(0o100_640).number(1).bytes(b"k").bytes(b"v")
        };
        let first = attributes(Request::new(Verb::Init).number(2).bytes(b"caf\xe9").bytes(b""));
        let names =
            Response { kind: Response::NAMES, body: body(attributes(first.bytes(b"b").bytes(b""))) }.names().unwrap();
        let read: Vec<_> = names.iter().map(|(name, meta)| (name.as_bytes(), meta.kind, meta.mode)).collect();
        assert_eq!(read, [(&b"caf\xe9"[..], FileKind::File, 0o640), (b"b", FileKind::File, 0o640)]);
        let handle = Response { kind: Response::HANDLE, body: body(Request::new(Verb::Init).bytes(&[0, 0, 0, 200])) };
        assert_eq!(handle.handle_or_data().unwrap(), [0, 0, 0, 200][..]);
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_garbled_reply_yields_no_more_than_it_holds(kind in 101..106u8, bytes in prop::collection::vec(prop::sample::select(vec![0u8, 0, 0, 1, 4, 128, 255]), 0..40)) {
            let reply = || Response { kind, body: bytes.clone().into() };
            prop_assert!(reply().names().is_none_or(|names| names.len() * 12 <= bytes.len()));
            prop_assert!(reply().handle_or_data().is_none_or(|data| data.len() < bytes.len()));
            prop_assert!(reply().meta().is_none() || bytes.len() >= 4);
            prop_assert!(reply().status().is_none() || bytes.len() >= 4);
        }
    }
}
