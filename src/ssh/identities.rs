//! The keys and certificates that a login can offer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use russh::keys::agent::client::AgentClient;
use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use russh::keys::{Certificate, HashAlg, PrivateKey, PublicKey};
use sha2::{Digest, Sha256};

use super::Target;
use crate::config::files::TextFile;
use crate::config::secret::reveal;
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::model::now;
use crate::model::server::{AgentChoice, Login};
use crate::platform::{self, LocalStream};
use crate::sync::{Lock, blocking};

/// Decrypting a key takes a sixth of a second, which a fleet would pay for each server.
static DECODED: LazyLock<Mutex<HashMap<[u8; 32], Arc<PrivateKey>>>> = LazyLock::new(Mutex::default);

pub enum Holder {
    Agent(PublicKey),
    File(PathBuf),
}

pub struct Identity {
    pub holder: Holder,
    pub certificate: Option<Certificate>,
}

#[derive(Default)]
pub struct Identities {
    pub list: Vec<Identity>,
    pub agent: Option<AgentClient<LocalStream>>,
    /// Why no agent takes part.
    pub no_agent: Option<Message>,
    pub problems: Vec<Error>,
}

impl Identity {
    pub fn describe(&self) -> Message {
        match (&self.certificate, &self.holder) {
            (Some(certificate), _) => msg!("tried-certificate", name = certificate.key_id()),
            (None, Holder::File(path)) => msg!("tried-key", path = path),
            (None, Holder::Agent(key)) => {
                msg!("tried-agent_key", fingerprint = key.fingerprint(HashAlg::Sha256).to_string())
            }
        }
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn text_of(path: &Path) -> Option<String> {
    Some(TextFile::read(path).ok()?.text.trim().replace('\r', ""))
}

/// Without a passphrase. `path` may itself be a public key, which picks one of the agent's.
fn public_half(path: &Path) -> Option<PublicKey> {
    let private = text_of(path).and_then(|text| PrivateKey::from_openssh(text).ok());
    let public = |path: &Path| PublicKey::from_openssh(&text_of(path)?).ok();
    private.map(|key| key.public_key().clone()).or_else(|| public(path)).or_else(|| public(&beside(path, ".pub")))
}

/// With whose it is; or else why there is none.
pub fn agent_socket(target: &Target) -> Result<(&PathBuf, Message), Message> {
    Ok(match (&target.server.login.agent, &target.agent) {
        (AgentChoice::Socket(path), _) => (path, msg!("agent-configured")),
        (AgentChoice::Submitter, None) if let Some(path) = platform::system_agent() => (path, msg!("agent-system")),
        (AgentChoice::Submitter, Some(path)) if target.is_scheduled => (path, msg!("agent-scheduled")),
        (AgentChoice::Submitter, None) if target.is_scheduled => return Err(msg!("tried-no_scheduled_agent")),
        (AgentChoice::Submitter, Some(path)) => (path, msg!("agent-submitter")),
        (AgentChoice::Submitter, None) => return Err(msg!("tried-no_agent")),
        (AgentChoice::None, _) => return Err(msg!("tried-agent_off")),
    })
}

pub async fn connect_to_agent(socket: &Path) -> Result<AgentClient<LocalStream>, russh::keys::Error> {
    Ok(AgentClient::connect(platform::connect_to_agent(socket).await?))
}

async fn ask_agent(
    target: &Target,
    binding: Option<&AgentSessionBinding>,
) -> Result<(AgentClient<LocalStream>, Vec<AgentIdentity>), Message> {
    let (socket, whose) = agent_socket(target)?;
    let silent = |cause: russh::keys::Error| {
        msg!("tried-agent_silent", whose = whose.clone(), path = socket, cause = cause.to_string())
    };
    let mut agent = connect_to_agent(socket).await.map_err(silent)?;
    // A key added with `ssh-add -h` signs only for a known session. An agent without such keys may refuse, or hang up.
    if let Some(binding) = binding
        && agent.bind_session(binding, false).await.is_err()
    {
        agent = connect_to_agent(socket).await.map_err(silent)?;
    }
    let held = agent.request_identities().await.map_err(silent)?;
    if held.is_empty() { Err(msg!("tried-agent_empty", whose = whose, path = socket)) } else { Ok((agent, held)) }
}

/// In OpenSSH's order: certificates, listed keys that the agent holds, its other keys, then files.
pub async fn gather(target: &Target, binding: Option<&AgentSessionBinding>) -> Result<Identities> {
    let mut found = Identities::default();
    let mut held = Vec::new();
    match ask_agent(target, binding).await {
        Ok((agent, identities)) => (found.agent, held) = (Some(agent), identities),
        Err(reason) => found.no_agent = Some(reason),
    }
    let server = target.server.clone();
    blocking(move || Ok(with_files(&server.login, found, held))).await
}

/// Joins the agent's keys, which are `held`, to those in files. It blocks.
fn with_files(login: &Login, mut found: Identities, held: Vec<AgentIdentity>) -> Identities {
    let mut agent_keys = Vec::new();
    let mut certificates = Vec::new();
    let files: Vec<_> = login
        .keys
        .iter()
        .filter(|path| login.keys_required || path.exists())
        .map(|path| (path, public_half(path)))
        .collect();
    let is_listed = |key: &PublicKey| {
        files.iter().any(|(_, public)| public.as_ref().is_some_and(|public| public.key_data() == key.key_data()))
    };
    for identity in held {
        let (key, certificate) = match identity {
            AgentIdentity::PublicKey { key, .. } => (key, None),
            AgentIdentity::Certificate { certificate, .. } => {
                (certificate.public_key().clone().into(), Some(certificate))
            }
        };
        if is_listed(&key) || !login.identities_only {
            agent_keys.extend(certificate.is_none().then(|| key.clone()));
            found.list.push(Identity { holder: Holder::Agent(key), certificate });
        }
    }
    for path in &login.certificates {
        match text_of(path).and_then(|text| Certificate::from_openssh(&text).ok()) {
            Some(certificate) => certificates.push((certificate, None)),
            None => found.problems.push(fail!("key_unreadable-certificate", path = path)),
        }
    }
    for (path, public) in &files {
        let certificate = text_of(&beside(path, "-cert.pub")).and_then(|text| Certificate::from_openssh(&text).ok());
        certificates.extend(certificate.map(|certificate| (certificate, Some(*path))));
        if !agent_keys.iter().any(|key| public.as_ref().is_some_and(|public| public.key_data() == key.key_data())) {
            found.list.push(Identity { holder: Holder::File(path.to_path_buf()), certificate: None });
        }
    }
    for (certificate, neighbour) in certificates {
        let certified = |key: &PublicKey| key.key_data() == certificate.public_key();
        let file = || {
            files.iter().find(|(_, public)| public.as_ref().is_some_and(certified)).map(|(path, _)| *path).or(neighbour)
        };
        let in_agent = agent_keys.iter().find(|key| certified(key)).cloned().map(Holder::Agent);
        if let Some(holder) = in_agent.or_else(|| file().cloned().map(Holder::File)) {
            found.list.push(Identity { holder, certificate: Some(certificate) });
        }
    }
    found.list.sort_by_key(|identity| match (&identity.certificate, &identity.holder) {
        (Some(_), _) => 0,
        (None, Holder::Agent(key)) if is_listed(key) => 1,
        // A key that the operator named for this server must not be crowded out by MaxAuthTries.
        (None, Holder::File(_)) if login.keys_required => 2,
        (None, Holder::Agent(_)) => 3,
        (None, Holder::File(_)) => 4,
    });
    found
}

pub fn expiry(certificate: &Certificate) -> Option<Error> {
    let end = jiff::Timestamp::from_second(certificate.valid_before().try_into().ok()?).ok()?;
    (end <= now()).then(|| fail!("certificate_expired", name = certificate.key_id(), at = end))
}

pub async fn load(path: &Path, login: &Login) -> Result<Arc<PrivateKey>> {
    let bytes = tokio::fs::read(path).await.map_err(|cause| fail!("key_unreadable", path = path, cause = &cause))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.trim().replace('\r', "") + "\n";
    let header = text.lines().next().unwrap_or_default().trim_matches('-').trim_start_matches("BEGIN ").to_owned();
    if !header.contains("PRIVATE KEY") && !header.starts_with("PuTTY") {
        return Err(fail!("key_unreadable-not_private", path = path));
    }
    let cipher = text.lines().find_map(|line| line.strip_prefix("DEK-Info: ")?.split(',').next());
    let unsupported = fail!(
        "key_format",
        path = path,
        format = [Some(header.as_str()), cipher].into_iter().flatten().collect::<Vec<_>>()
    );
    // Of the older encrypted PEM keys, russh reads this one kind.
    if cipher.is_some_and(|cipher| cipher != "AES-128-CBC" || !header.starts_with("RSA")) {
        return Err(unsupported);
    }
    let encrypted = text.contains("ENCRYPTED")
        || text.contains("\nEncryption: aes")
        || PrivateKey::from_openssh(&text).is_ok_and(|key| key.is_encrypted());
    let passphrase = match &login.passphrase {
        _ if !encrypted => None,
        Some(secret) => Some(reveal(secret).await?),
        None => return Err(fail!("passphrase_needed", path = path)),
    };
    let failure = if encrypted { fail!("passphrase_wrong", path = path) } else { unsupported };
    blocking(move || {
        let digest =
            Sha256::new().chain_update(&text).chain_update(passphrase.as_deref().unwrap_or_default()).finalize().into();
        let mut decoded = DECODED.locked();
        if let Some(key) = decoded.get(&digest) {
            return Ok(key.clone());
        }
        let key = Arc::new(russh::keys::decode_secret_key(&text, passphrase.as_deref()).map_err(|_| failure)?);
        decoded.insert(digest, key.clone());
        Ok(key)
    })
    .await
}
