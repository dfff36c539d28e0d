//! Public keys as `authorized_keys` holds them.

use std::path::Path;

use russh::keys::{HashAlg, PrivateKey};

use crate::config::files::TextFile;

pub struct PublicKey(russh::keys::PublicKey);

impl PublicKey {
    /// Exactly one, with no options in front.
    pub fn parse(text: &str) -> Option<Self> {
        let line = Some(text.trim()).filter(|line| !line.contains(['\n', '\r', '\0']))?;
        russh::keys::PublicKey::from_openssh(&line.split_whitespace().collect::<Vec<_>>().join(" ")).ok().map(Self)
    }

    /// From the `.pub` file that `path` is, or that stands beside it.
    pub fn beside(path: &Path) -> Option<Self> {
        let public =
            if path.extension() == Some("pub".as_ref()) { path.to_owned() } else { path.with_added_extension("pub") };
        Self::parse(&TextFile::read(&public).ok().filter(|_| public.is_file())?.text)
    }

    /// OpenSSH's format keeps it outside the encrypted part.
    pub fn inside(private: &Path) -> Option<Self> {
        Some(Self(PrivateKey::from_openssh(TextFile::read(private).ok()?.text).ok()?.public_key().clone()))
    }

    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }

    pub fn line(&self, comment: Option<&str>) -> String {
        let mut key = self.0.clone();
        if let Some(comment) = comment {
            key.set_comment(comment);
        }
        key.to_openssh().unwrap_or_default()
    }

    /// With or without options and a comment.
    pub fn is_in(&self, file: &str) -> bool {
        let bare = self.line(Some(""));
        let lines = file.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(str::split_whitespace).any(|word| Some(word) == bare.split(' ').nth(1))
    }
}
