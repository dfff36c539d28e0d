//! What Convoi proposes to a server.

use russh::keys::{Algorithm, HashAlg};
use russh::{Preferred, cipher, compression, kex, mac};

use super::known_hosts::{Entry, Marker};
use crate::error::{Result, fail};
use crate::model::server::Server;

const CERTIFICATE: &str = "-cert-v01@openssh.com";
/// In the order of OpenSSH 10, which puts those that resist a quantum computer first.
const KEY_EXCHANGES: [kex::Name; 12] = [
    kex::MLKEM768X25519_SHA256,
    kex::SNTRUP761X25519_SHA512,
    kex::SNTRUP761X25519_SHA512_OPENSSH,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_GEX_SHA256,
    kex::DH_G16_SHA512,
    kex::DH_G18_SHA512,
    kex::DH_G14_SHA256,
];

fn has_aes_instructions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("aes");
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("aes");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    false
}

/// ssh_config's list, without what russh lacks; or `ours` where there is no list.
fn choose<T>(option: &str, wanted: &[String], ours: Vec<T>, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    if wanted.is_empty() {
        return Ok(ours);
    }
    let chosen: Vec<T> = wanted.iter().filter_map(|name| parse(name)).collect();
    if chosen.is_empty() {
        Err(fail!("handshake-unsupported", option = option, names = wanted.to_vec()))
    } else {
        Ok(chosen)
    }
}

pub fn preferred(server: &Server, known: &[Entry]) -> Result<Preferred> {
    let wanted = &server.algorithms;
    let mut preferred = Preferred::default();
    let mut ciphers = preferred.cipher.to_vec();
    ciphers.insert(usize::from(!has_aes_instructions()), cipher::AES_128_GCM);
    preferred.cipher = choose("Ciphers", &wanted.ciphers, ciphers, |name| cipher::Name::try_from(name).ok())?.into();
    preferred.mac = choose("MACs", &wanted.macs, preferred.mac.to_vec(), |name| mac::Name::try_from(name).ok())?.into();

    let compressions = [compression::ZLIB_LEGACY, compression::ZLIB].into_iter().filter(|_| server.compression);
    preferred.compression = compressions.chain([compression::NONE]).collect();

    let ours = KEY_EXCHANGES.to_vec();
    let mut exchanges = choose("KexAlgorithms", &wanted.key_exchanges, ours, |name| kex::Name::try_from(name).ok())?;
    exchanges.extend([kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT]);
    preferred.kex = exchanges.into();

    let without_sha1 =
        preferred.key.iter().filter(|algorithm| **algorithm != Algorithm::Rsa { hash: None }).cloned().collect();
    let plain = |name: &str| Algorithm::new(&name.replace(CERTIFICATE, "")).ok();
    let mut keys = choose("HostKeyAlgorithms", &wanted.host_keys, without_sha1, plain)?;
    // A server that is known under one type of key must show that one.
    let family =
        |algorithm: Algorithm| if algorithm.clone().is_rsa() { Algorithm::Rsa { hash: None } } else { algorithm };
    let is_known = |algorithm: &Algorithm| {
        known
            .iter()
            .any(|entry| entry.marker == Marker::None && family(entry.key.algorithm()) == family(algorithm.clone()))
    };
    keys.sort_by_key(|algorithm| !is_known(algorithm));
    if known.iter().any(|entry| entry.marker == Marker::Authority) {
        preferred.host_key_certificates = keys.clone().into();
    }
    preferred.key = keys.into();
    Ok(preferred)
}

/// `allowed` is ssh_config's list. `stated` is the best hash for RSA that the server names, which an old one does not.
pub fn signature_hash(allowed: &[String], key: &Algorithm, stated: Option<Option<HashAlg>>) -> Result<Option<HashAlg>> {
    let is_listed = |algorithm: &Algorithm| {
        // A hardware key's certificate has a name of another form.
        let name = algorithm.as_str().trim_end_matches("@openssh.com");
        allowed.iter().any(|listed| listed.trim_end_matches(CERTIFICATE).trim_end_matches("@openssh.com") == name)
    };
    let excluded = || fail!("auth_failed-key_type", kind = key.as_str());
    if !key.clone().is_rsa() {
        return if allowed.is_empty() || is_listed(key) { Ok(None) } else { Err(excluded()) };
    } else if allowed.is_empty() {
        return Ok(stated.unwrap_or(Some(HashAlg::Sha256)));
    }
    let candidates = [stated.flatten(), Some(HashAlg::Sha256), Some(HashAlg::Sha512), None];
    candidates.into_iter().find(|hash| is_listed(&Algorithm::Rsa { hash: *hash })).ok_or_else(excluded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sha1_signs_only_for_a_server_that_names_nothing_better_and_where_the_config_allows_it() {
        let hash = |allowed: &str, stated| {
            let allowed: Vec<_> = allowed.split_terminator(',').map(str::to_owned).collect();
            signature_hash(&allowed, &Algorithm::Rsa { hash: None }, stated).ok()
        };
        let [sha256, sha512] = [HashAlg::Sha256, HashAlg::Sha512].map(Some);
        assert_eq!(hash("rsa-sha2-512,rsa-sha2-256,ssh-rsa", None), Some(None));
        assert_eq!(hash("rsa-sha2-512,rsa-sha2-256,ssh-rsa", Some(sha512)), Some(sha512));
        assert_eq!(hash("rsa-sha2-512,rsa-sha2-256", None), Some(sha256));
        assert_eq!(hash("ssh-rsa", Some(sha512)), Some(None));
        assert_eq!(hash("", None), Some(sha256));
        assert_eq!(hash("ssh-ed25519", None), None);
    }
}
