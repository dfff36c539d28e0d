//! The known_hosts format, as sshd(8) describes it.

use std::io::ErrorKind;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::PublicKey;

use crate::error::{Result, fail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    None,
    Authority,
    Revoked,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub marker: Marker,
    pub hosts: String,
    pub key: PublicKey,
    pub file: PathBuf,
    pub line: usize,
}

const LARGEST_FILE: u64 = 256 << 20;

/// A file that is absent is empty. One that cannot be read is an error, since it may hold a revocation.
pub fn read(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match std::fs::File::open(file).and_then(|opened| opened.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > LARGEST_FILE => {
            Err(fail!("too_large-file", path = file, limit = crate::i18n::Value::Bytes(LARGEST_FILE)))
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map(|_| bytes).map_err(|cause| fail!("known_hosts-unreadable", path = file, cause = &cause)),
    }
}

/// The entries that apply to `name`, which is `host` or `[host]:port` in lower case.
pub fn find(file: &Path, name: &str) -> Result<Vec<Entry>> {
    Ok(entries(&read(file)?, file, name))
}

fn entries(bytes: &[u8], file: &Path, name: &str) -> Vec<Entry> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let entry = |(line, text): (usize, &str)| {
        let mut words = text.split_ascii_whitespace();
        let (marker, hosts) = match words.next()? {
            "@cert-authority" => (Marker::Authority, words.next()?),
            "@revoked" => (Marker::Revoked, words.next()?),
            other if other.starts_with(['#', '@']) => return None,
            hosts => (Marker::None, hosts),
        };
        let key = applies(hosts, name).then(|| words.nth(1)).flatten()?;
        let key = PublicKey::from_bytes(&BASE64_STANDARD.decode(key).ok()?).ok()?;
        Some(Entry { marker, hosts: hosts.to_owned(), key, file: file.to_owned(), line })
    };
    (1..).zip(text.lines()).filter_map(entry).collect()
}

pub fn hashed(name: &str, salt: &[u8]) -> Option<String> {
    let digest = Hmac::<sha1::Sha1>::new_from_slice(salt).ok()?.chain_update(name).finalize().into_bytes();
    Some(format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(digest)))
}

pub fn applies(hosts: &str, name: &str) -> bool {
    if let Some((salt, _)) = hosts.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
        return BASE64_STANDARD.decode(salt).ok().and_then(|salt| hashed(name, &salt)).as_deref() == Some(hosts);
    }
    let (negated, plain): (Vec<&str>, Vec<&str>) = hosts.split(',').partition(|pattern| pattern.starts_with('!'));
    plain.iter().any(|pattern| matches(pattern, name)) && !negated.iter().any(|pattern| matches(&pattern[1..], name))
}

/// `*` and `?` are the only wildcards: brackets belong to the name.
pub fn matches(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let escaped = glob::Pattern::escape(pattern).replace("[*]", "*").replace("[?]", "?");
    // For glob, two stars mean something else.
    let mut letters: Vec<_> = escaped.chars().collect();
    letters.dedup_by(|next, previous| (*previous, *next) == ('*', '*'));
    let options = glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() };
    glob::Pattern::new(&String::from_iter(letters)).is_ok_and(|pattern| pattern.matches_with(name, options))
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn fuzz(input: &[u8]) {
    for name in ["web1.example.org", "[web1]:2222"] {
        for entry in entries(input, Path::new("known_hosts"), name) {
            let is_pattern = entry.hosts.contains(['*', '?']) || entry.hosts.starts_with("|1|");
            assert!(is_pattern || entry.hosts.to_lowercase().contains(name), "{name} got the key of {}", entry.hosts);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

    #[test]
    fn finds_the_lines_that_ssh_keygen_finds() {
        let secret = hashed("hidden.example", &[7; 20]).unwrap();
        let hosts = [
            "web1",
            "WEB2,10.0.0.2",
            "[web1]:2222",
            "*.example,!db.example",
            "web?",
            "web3,!web3",
            "[*.example]:22*",
            "@revoked *",
            "@cert-authority *.example",
            "   indented",
            "#web1",
            "a**b",
            &secret,
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, hosts.map(|hosts| format!("{hosts}\t{KEY} note\r\n")).concat()).unwrap();
        let names = "web1 web2 web3 web33 10.0.0.2 [web1]:2222 a.example db.example [a.example]:2200 hidden.example indented axb";
        for name in names.split(' ') {
            let peer = std::process::Command::new("ssh-keygen").args(["-F", name, "-f"]).arg(file.path()).output();
            let said = String::from_utf8(peer.unwrap().stdout).unwrap();
            let numbers = said.lines().filter_map(|line| line.split_once("found: line ")?.1.split(' ').next());
            let expected: Vec<usize> = numbers.map(|number| number.parse().unwrap()).collect();
            let found: Vec<usize> = find(file.path(), name).unwrap().iter().map(|entry| entry.line).collect();
            assert!(!expected.is_empty());
            assert_eq!(found, expected, "{name}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn no_file_makes_it_panic_or_lends_a_key_to_another_name(
            lines in r"(\|1\||[|=*?!,\[\]:#é\x00\t\r\n a-cA+/]|@revoked |@cert-authority | KEY\n){0,60}",
            name in r"[a-cé\[\]:.*]{0,6}",
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, lines.replace("KEY", KEY)).unwrap();
            for entry in find(file.path(), &name).unwrap() {
                proptest::prop_assert!(entry.hosts.contains(['*', '?']) || entry.hosts.to_lowercase().contains(&name));
            }
        }
    }

    /// OpenSSH skips such a line, and with it the revocation that its writer meant.
    #[test]
    fn a_tab_may_follow_a_marker() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("@revoked\tweb1 {KEY}")).unwrap();
        assert!(matches!(find(file.path(), "web1").unwrap()[..], [Entry { marker: Marker::Revoked, .. }]));
    }
}
