//! What Convoi proposes to a server.

use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex, mac};

use super::known_hosts::{Entry, Marker};
use crate::error::{Result, fail};
use crate::model::server::Server;

const CERTIFICATE: &str = "-cert-v01@openssh.com";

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

    let curves = vec![kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::DH_G16_SHA512];
    let ours = [preferred.kex.to_vec(), curves].concat();
    let mut exchanges = choose("KexAlgorithms", &wanted.key_exchanges, ours, |name| kex::Name::try_from(name).ok())?;
    if !wanted.key_exchanges.is_empty() {
        exchanges.extend([kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT]);
    }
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
