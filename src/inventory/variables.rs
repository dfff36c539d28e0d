//! A server's variables, as runbooks see them.

use serde_json::{Map, Value};

use super::{Inventory, Origin};

/// Ansible has no mark for a secret, so its name has to tell.
const SECRET_WORDS: [&str; 9] = ["pass", "pw", "pwd", "token", "key", "apikey", "vault", "credentials", "private"];
const SECRET_PARTS: [&str; 4] = ["password", "passwd", "passphrase", "secret"];

fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    name.split(['_', '-', '.']).any(|word| SECRET_WORDS.contains(&word))
        || SECRET_PARTS.iter().any(|part| name.contains(part))
}

/// Without secrets, and without what only Ansible could decrypt or render.
fn usable(name: &str, value: &Value) -> Option<Value> {
    match value {
        _ if names_a_secret(name) => None,
        Value::String(text)
            if text.trim_start().starts_with("$ANSIBLE_VAULT") || text.contains("{{") || text.contains("{%") =>
        {
            None
        }
        Value::Array(items) => items.iter().map(|item| usable("", item)).collect(),
        Value::Object(fields) => {
            Some(fields.iter().filter_map(|(name, value)| Some((name, usable(name, value)?))).collect())
        }
        other => Some(other.clone()),
    }
}

impl Inventory {
    pub fn variables_of(&self, alias: &str, is_wanted: impl Fn(&str) -> bool) -> Map<String, Value> {
        let mut variables = Map::new();
        let Some(entry) = self.entries.get(alias) else { return variables };
        let layers = entry.settings.iter().flat_map(|settings| settings.vars.iter().rev());
        for (name, value) in layers.flat_map(|layer| layer.iter()).filter(|(name, _)| is_wanted(name)) {
            match if entry.origin == Origin::Ansible { usable(name, value) } else { Some(value.clone()) } {
                Some(value) => variables.insert(name.clone(), value),
                None => variables.remove(name),
            };
        }
        variables
    }
}
