//! Ansible Vault. What it hides serves to connect, and never reaches a runbook.

use std::cell::{LazyCell, RefCell};
use std::collections::HashMap;

use ctr::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

use crate::config::files::TextFile;
use crate::config::secret;
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::server::Secret;
use crate::sync;

const HEADER: &str = "$ANSIBLE_VAULT";
const ROUNDS: u32 = 10_000;

type Fetch = Box<dyn FnOnce() -> Result<String>>;

pub struct Vault {
    pub has_password: bool,
    password: LazyCell<Result<String>, Fetch>,
    /// By vaulted text. Many hosts share one, and each decryption is slow by design.
    opened: RefCell<HashMap<String, Result<String>>>,
}

pub fn is_vaulted(text: &str) -> bool {
    text.trim_start().starts_with(HEADER)
}

/// Under the header, in hexadecimal twice over: a salt, an HMAC and the text in AES-256-CTR.
fn decrypt(vaulted: &str, password: &str) -> Result<Vec<u8>> {
    let damaged = || fail!("bad_config-vault_damaged");
    let body: String = vaulted.trim_start().lines().skip(1).flat_map(str::split_whitespace).collect();
    let body = hex::decode(body).map_err(|_| damaged())?;
    let parts: Option<Vec<_>> = body.split(|byte| *byte == b'\n').map(|part| hex::decode(part).ok()).collect();
    let [salt, tag, mut text] = parts.and_then(|parts| <[Vec<u8>; 3]>::try_from(parts).ok()).ok_or_else(damaged)?;
    let mut keys = [0; 80];
    pbkdf2::pbkdf2_hmac::<Sha256>(password.as_bytes(), &salt, ROUNDS, &mut keys);
    let check = Hmac::<Sha256>::new_from_slice(&keys[32..64]).map_err(|_| damaged())?;
    check.chain_update(&text).verify_slice(&tag).map_err(|_| fail!("bad_config-vault_password"))?;
    let mut cipher = ctr::Ctr128BE::<aes::Aes256>::new_from_slices(&keys[..32], &keys[64..]).map_err(|_| damaged())?;
    cipher.apply_keystream(&mut text);
    let padding = usize::from(*text.last().ok_or_else(damaged)?);
    text.truncate(text.len().saturating_sub(padding));
    Ok(text)
}

impl Vault {
    pub fn new(password: Option<Secret>) -> Self {
        let has_password = password.is_some();
        let fetch =
            move || sync::wait_apart(secret::reveal(&password.ok_or_else(|| fail!("bad_config-vault_locked"))?));
        Self { has_password, password: LazyCell::new(Box::new(fetch)), opened: RefCell::default() }
    }

    pub fn open(&self, vaulted: &str) -> Result<String> {
        if let Some(opened) = self.opened.borrow().get(vaulted) {
            return opened.clone();
        }
        let opened = (*self.password).clone().and_then(|password| decrypt(vaulted, password.trim()));
        let opened = opened.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        self.opened.borrow_mut().insert(vaulted.to_owned(), opened.clone());
        opened
    }

    pub fn open_file(&self, file: &TextFile) -> Result<TextFile> {
        let text = self.open(&file.text).map_err(|error| error.within(msg!("place-file", path = &file.path)))?;
        Ok(TextFile::of(&file.path, text.as_bytes()))
    }

    /// Makes the variables of a decrypted file look like those that are vaulted one by one.
    pub fn conceal(&self, variables: &mut [(String, Value)]) {
        let mut opened = self.opened.borrow_mut();
        for (_, value) in variables.iter_mut().filter(|(name, _)| name != "ansible_group_priority") {
            let stand_in = format!("{HEADER};{}", opened.len());
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            if !is_vaulted(&text) {
                opened.insert(stand_in.clone(), Ok(text));
                *value = stand_in.into();
            }
        }
    }
}
