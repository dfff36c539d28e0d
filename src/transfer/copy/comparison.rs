//! Whether a copy equals its source.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use sha2::{Digest as _, Sha256};
use typed_path::UnixPath;

use super::{Copy, chunks};
use crate::error::Result;
use crate::fs::{Access, Digest, Filesystem};
use crate::model::attempt::Verified;

/// Those that were taken on the way.
#[derive(Clone, Copy, Default)]
pub struct KnownDigests {
    pub source: Option<(Digest, Verified)>,
    pub copy: Option<(Digest, Verified)>,
}

impl Copy<'_> {
    /// How `copy` was found equal to the source, or `None` if it differs.
    pub(super) async fn compare(&self, copy: &UnixPath, known: KnownDigests) -> Result<Option<Verified>> {
        let digest = async |known, files, path| match known {
            Some(digest) => Ok(digest),
            None => self.digest(files, path).await,
        };
        let both = async {
            tokio::try_join!(digest(known.source, self.from, &*self.source), digest(known.copy, self.to, copy))
        };
        let (source, copy) = self.pass.unless_stopped(both).await?;
        Ok((source.0 == copy.0).then_some(source.1.min(copy.1)))
    }

    /// A delta is always verified, so its hashes begin as soon as they can.
    pub(super) async fn early_digest(
        &self,
        is_delta: bool,
        files: &(dyn Filesystem + 'static),
        path: &UnixPath,
    ) -> Result<Option<(Digest, Verified)>> {
        if !is_delta {
            return Ok(None);
        }
        Ok(self.pass.unless_stopped(files.digest(path)).await?.map(|digest| (digest, Verified::Sha256)))
    }

    pub(super) async fn digest(
        &self,
        files: &(dyn Filesystem + 'static),
        path: &UnixPath,
    ) -> Result<(Digest, Verified)> {
        if let Some(digest) = files.digest(path).await? {
            return Ok((digest, Verified::Sha256));
        }
        let size = files.existing(path, false).await?.size;
        let chunk = self.pass.flow.chunk(files.chunk());
        let file = files.open(path, Access::Read, size).await?;
        let read = |offset: u64| {
            let file = &file;
            let length = (size - offset).min(chunk as u64) as usize;
            async move {
                let _memory = self.pass.flow.admit(length).await?;
                file.read_at(offset, length).await
            }
        };
        let chunks = stream::iter((0..size).step_by(chunk)).map(read).buffered(chunks::IN_FLIGHT / 2);
        let add = |hash: Sha256, bytes: Bytes| std::future::ready(Ok(hash.chain_update(bytes)));
        Ok((chunks.try_fold(Sha256::new(), add).await?.finalize().into(), Verified::ReadBack))
    }
}
