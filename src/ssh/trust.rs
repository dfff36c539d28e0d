//! Whether the key that a server shows is its own.

use std::io::Write;
use std::sync::Mutex;

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::known_hosts::{self, Entry, Marker};
use super::shared_keys;
use crate::error::{Result, fail};
use crate::i18n::{Message, msg};
use crate::model::now;
use crate::model::server::Server;
use crate::platform;
use crate::store::Cluster;
use crate::sync::Lock;

/// Two first connections at once must agree on one key.
pub(super) static DECIDING: Mutex<()> = Mutex::new(());

fn entries_named(server: &Server, name: &str) -> Result<Vec<Entry>> {
    let mut found = Vec::new();
    for file in server.trust.user_files.iter().chain(&server.trust.global_files) {
        found.extend(known_hosts::find(file, name)?);
    }
    Ok(found)
}

pub fn entries(server: &Server) -> Result<Vec<Entry>> {
    entries_named(server, &server.known_name())
}

/// For a server on another port than 22 whose own key is not known, OpenSSH also takes the lines of its bare name.
/// They can vouch for a key, and say nothing against another.
fn entries_without_port(server: &Server, own: &[Entry]) -> Result<Vec<Entry>> {
    let name = server.host.to_lowercase();
    let applies = server.trust.alias.is_none() && name != server.known_name();
    if applies && own.iter().all(|entry| entry.marker != Marker::None) {
        entries_named(server, &name)
    } else {
        Ok(Vec::new())
    }
}

/// Those that tell which kind of key to ask for.
pub fn expected_entries(server: &Server) -> Result<Vec<Entry>> {
    let own = entries(server)?;
    Ok([entries_without_port(server, &own)?, own].concat())
}

fn fingerprint(key: &KeyData) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

pub fn parts(shown: &PublicKeyOrCertificate) -> (&KeyData, Option<&Certificate>) {
    match shown {
        PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
        PublicKeyOrCertificate::Certificate(certificate) => (certificate.public_key(), Some(certificate)),
    }
}

/// `vouched` is a fingerprint that the operator has checked: that key replaces the known ones.
pub fn check(
    server: &Server,
    shown: &PublicKeyOrCertificate,
    vouched: Option<&str>,
    cluster: Option<&Cluster>,
) -> Result<()> {
    let _alone = DECIDING.locked();
    let (key, certificate) = parts(shown);
    let name = server.known_name();
    let offered = fingerprint(key);
    let share = |is_vouched| cluster.map_or(Ok(()), |cluster| shared_keys::offer(cluster, server, key, is_vouched));
    let entries = entries(server)?;
    let without_port = entries_without_port(server, &entries)?;
    let all = [&entries[..], &without_port].concat();
    let marked = |marker| entries.iter().filter(move |entry| entry.marker == marker);
    let lists = |marker, key: &KeyData| all.iter().any(|entry| entry.marker == marker && entry.key.key_data() == key);
    for key in std::iter::once(key).chain(certificate.map(Certificate::signature_key)) {
        if let Some(place) = revocation(server, &all, key)? {
            return Err(fail!("host_key_revoked", host = name, fingerprint = fingerprint(key), place = place));
        }
    }
    if let Some(vouched) = vouched {
        if vouched != offered {
            return Err(fail!("host_key_changed-not_vouched", host = name, offered = offered, vouched = vouched));
        }
        share(true)?;
        let outdated = marked(Marker::None).filter(|entry| server.trust.user_files.contains(&entry.file));
        for entry in outdated {
            withdraw(entry, &name)?;
        }
        return remember(server, key);
    }
    let is_authority = |signed: &&Certificate| lists(Marker::Authority, signed.signature_key());
    let flaw = certificate.filter(is_authority).map(|certificate| flaw(server, certificate));
    if flaw == Some(None) || lists(Marker::None, key) {
        return Ok(());
    }
    let known = marked(Marker::None).min_by_key(|entry| entry.key.algorithm() != key.algorithm());
    match (known, flaw.flatten()) {
        (Some(known), _) => Err(fail!(
            "host_key_changed",
            host = name,
            alias = &server.alias,
            offered = offered,
            known = fingerprint(known.key.key_data()),
            path = &known.file,
            line = known.line,
        )),
        (None, Some(flaw)) => Err(fail!("host_key_unknown-certificate", host = name, flaw = flaw)),
        // An authority says how this host proves itself, so a bare key is not taken on faith.
        (None, None) if server.trust.accept_new && marked(Marker::Authority).all(|entry| entry.hosts == "*") => {
            share(false)?;
            remember(server, key)
        }
        (None, None) => Err(fail!("host_key_unknown", host = name, alias = &server.alias, offered = offered)),
    }
}

fn revocation(server: &Server, entries: &[Entry], key: &KeyData) -> Result<Option<Message>> {
    if let Some(entry) = entries.iter().find(|entry| entry.marker == Marker::Revoked && entry.key.key_data() == key) {
        return Ok(Some(msg!("place-line", path = &entry.file, line = entry.line)));
    }
    let Some(path) = &server.trust.revoked_file else { return Ok(None) };
    let bytes = std::fs::read(path).map_err(|cause| fail!("known_hosts-unreadable", path = path, cause = &cause))?;
    if bytes.starts_with(b"SSHKRL") {
        return Err(fail!("known_hosts-binary_list", path = path));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let listed = |line: &str| PublicKey::from_openssh(line.trim()).is_ok_and(|revoked| revoked.key_data() == key);
    Ok(text.lines().position(listed).map(|index| msg!("place-line", path = path, line = index + 1)))
}

fn flaw(server: &Server, certificate: &Certificate) -> Option<Message> {
    let name = server.trust.alias.as_ref().unwrap_or(&server.host).to_lowercase();
    let principals = certificate.valid_principals();
    let second = now().as_second().unsigned_abs();
    if !(certificate.valid_after()..certificate.valid_before()).contains(&second) {
        Some(msg!("flaw-dates"))
    } else if principals.is_empty() {
        Some(msg!("flaw-no_names"))
    } else if !principals.iter().any(|pattern| known_hosts::matches(pattern, &name)) {
        Some(msg!("flaw-names", names = principals.to_vec()))
    } else {
        let signed =
            certificate.validate_at(second, [&certificate.signature_key().fingerprint(HashAlg::Sha256)]).is_ok();
        let sound = signed && certificate.cert_type() == CertType::Host && certificate.critical_options().is_empty();
        (!sound).then(|| msg!("flaw-invalid"))
    }
}

pub(super) fn remember(server: &Server, key: &KeyData) -> Result<()> {
    let name = server.known_name();
    // Without a record every later key would count as new, which is no check at all.
    let Some(path) = server.trust.user_files.first().filter(|path| !crate::config::files::is_null_device(path)) else {
        return Err(fail!("known_hosts-nowhere", host = name, offered = fingerprint(key)));
    };
    let salt = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()].concat();
    let hosts = known_hosts::hashed(&name, &salt[..20]).filter(|_| server.trust.hash_names).unwrap_or(name);
    let opening = if known_hosts::read(path)?.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
    let append = || {
        let key = PublicKey::from(key.clone()).to_openssh().map_err(std::io::Error::other)?;
        platform::create_private_folder(path.parent().unwrap_or(path))?;
        let mut file = platform::private_file().append(true).create(true).open(path)?;
        file.write_all(format!("{opening}{hosts} {key}\n").as_bytes())
    };
    append().map_err(|cause| fail!("known_hosts-unwritable", path = path, cause = &cause))
}

/// Makes a line stop applying to `name`. Every line keeps its number, and other hosts keep their key.
pub(super) fn withdraw(entry: &Entry, name: &str) -> Result<()> {
    let bytes = known_hosts::read(&entry.file)?;
    let mut lines: Vec<Vec<u8>> = bytes.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect();
    let Some(line) = lines.get_mut(entry.line - 1) else { return Ok(()) };
    let start = memchr::memmem::find(line, entry.hosts.as_bytes()).unwrap_or(0);
    let prefix = if entry.hosts.contains([',', '*', '?']) { format!("!{name},") } else { "# ".to_owned() };
    line.splice(start..start, prefix.bytes());
    let replace = || {
        let path = entry.file.canonicalize()?;
        let temporary = path.with_extension("convoi");
        std::fs::copy(&path, &temporary)?;
        std::fs::write(&temporary, lines.concat())?;
        std::fs::rename(temporary, path)
    };
    replace().map_err(|cause| fail!("known_hosts-unwritable", path = &entry.file, cause = &cause))
}
