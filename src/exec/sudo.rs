//! The account to become, and what it means when sudo refuses.

use crate::config::secret;
use crate::error::{Error, Result, fail};
use crate::model::server::Server;

#[derive(Clone)]
pub struct Sudo {
    pub user: String,
    pub password: Option<String>,
}

impl Sudo {
    pub async fn of(user: Option<&String>, server: &Server) -> Result<Option<Self>> {
        let Some(user) = user.cloned() else { return Ok(None) };
        let password = match &server.sudo_password {
            Some(password) => Some(secret::reveal(password).await?),
            None => None,
        };
        Ok(Some(Self { user, password }))
    }

    pub fn refusal(verdict: &str, server: &Server, said: &str) -> Error {
        match verdict {
            "wrong" => fail!("sudo_password_wrong", alias = &server.alias),
            "missing" => fail!("sudo_password_needed", alias = &server.alias),
            "tty" => fail!("sudo_needs_tty", alias = &server.alias),
            _ => fail!("sudo_refused", alias = &server.alias, cause = said.trim()),
        }
    }
}
