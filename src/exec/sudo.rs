//! The account to become, through sudo, su or doas, and what their refusals mean.

use crate::config::secret;
use crate::error::{Error, Result, fail};
use crate::model::server::{Escalation, Server};
use crate::shell::quote_on_one_line;

#[derive(Clone)]
pub struct Sudo {
    pub user: String,
    pub password: Option<String>,
    pub escalation: Escalation,
}

impl Sudo {
    pub async fn of(user: Option<&String>, server: &Server) -> Result<Option<Self>> {
        let Some(user) = user.cloned() else { return Ok(None) };
        let password = match &server.sudo_password {
            Some(password) => Some(secret::reveal(password).await?),
            None => None,
        };
        Ok(Some(Self { user, password, escalation: server.escalation }))
    }

    /// Shell words that take sudo's arguments, for `with_prelude_if_needed`.
    pub fn program(&self) -> String {
        let name: &str = self.escalation.into();
        if self.escalation == Escalation::Sudo {
            return name.to_owned();
        }
        let script = quote_on_one_line(&super::script::without_comments(include_str!("sh/become.sh")));
        format!("sh -c {script} {name} {}", if self.password.is_some() { "yes" } else { "no" })
    }

    /// su and doas never ask twice, so only their words tell of a wrong password.
    fn refusal_of_su_or_doas(verdict: &str, server: &Server, said: &str) -> Error {
        const ABOUT_THE_PASSWORD: [&str; 5] =
            ["Authentication fail", "Authentication required", "Authorization ", "incorrect password", "Sorry"];
        let (alias, program) = (&server.alias, <&str>::from(server.escalation));
        if !["wrong", "missing"].contains(&verdict) && !ABOUT_THE_PASSWORD.iter().any(|words| said.contains(words)) {
            let cause = said.trim().trim_start_matches("Password: ");
            fail!("sudo_refused-other", program = program, alias = alias, cause = cause)
        } else if server.sudo_password.is_some() {
            fail!("sudo_password_wrong-other", program = program, alias = alias)
        } else {
            fail!("sudo_password_needed-other", program = program, alias = alias)
        }
    }

    pub fn refusal(verdict: &str, server: &Server, said: &str) -> Error {
        if server.escalation != Escalation::Sudo {
            return Self::refusal_of_su_or_doas(verdict, server, said);
        }
        match verdict {
            "wrong" => fail!("sudo_password_wrong", alias = &server.alias),
            "missing" => fail!("sudo_password_needed", alias = &server.alias),
            "tty" => fail!("sudo_needs_tty", alias = &server.alias),
            _ => fail!("sudo_refused", alias = &server.alias, cause = said.trim()),
        }
    }
}
