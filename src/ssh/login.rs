//! Logging in, one method after another, as long as the server asks for more.

use russh::MethodSet;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg};
use tokio::time::timeout;

use super::dial::{ConnectionHandler, Link, explain};
use super::identities::{self, Holder, Identities, Identity};
use super::remarks::Remarks;
use super::{Target, algorithms};
use crate::config::secret::reveal;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::model::server::{Method, Secret, Server};

const MOST_CHALLENGES: usize = 16;

struct Login<'a> {
    handle: &'a mut Handle<ConnectionHandler>,
    remarks: &'a mut Remarks,
    server: &'a Server,
    identities: Identities,
    /// The methods with which the server would go on.
    accepted: Vec<String>,
    used_up: Vec<Method>,
    tried: Vec<Message>,
    passed: Vec<Message>,
    has_asked_for_methods: bool,
    /// The server has answered a request, so its banner has come.
    has_answer: bool,
    /// By its first answer. Some servers drop keys from their later ones.
    takes_no_key: bool,
    has_sent_secret: bool,
}

/// For answers that wait on no person. Keep-alives start only after the login, so this allows what they would.
async fn promptly<T>(server: &Server, answer: impl Future<Output = T>) -> Result<T> {
    let limit = server.connect_timeout.max(server.longest_silence());
    timeout(limit, answer).await.map_err(|_| fail!("unreachable-login", address = server.address(), limit = limit))
}

pub async fn log_in(link: &mut Link, target: &Target) -> Result<()> {
    let server = &*target.server;
    let binding = link.handle.agent_session_binding().cloned();
    let mut identities = identities::gather(target, binding.as_ref()).await?;
    identities.list.reverse();
    let mut login = Login {
        handle: &mut link.handle,
        remarks: &mut link.remarks,
        server,
        identities,
        accepted: vec![Method::PublicKey.name().to_owned()],
        used_up: Vec::new(),
        tried: Vec::new(),
        passed: Vec::new(),
        has_asked_for_methods: false,
        has_answer: false,
        takes_no_key: false,
        has_sent_secret: false,
    };
    // With only one thing to offer, asking what OpenSSH takes wastes a round trip. Another server may expect it.
    let has_only_one_key = login.identities.list.len() == 1 && !has_secret(server);
    let starts_with_key = link.is_openssh && has_only_one_key && login.can_use(Method::PublicKey);
    let mut answer = if starts_with_key { None } else { Some(login.ask_for_methods().await?) };
    loop {
        match answer {
            Some(AuthResult::Success) => return Ok(()),
            // russh reports a connection that closed as a failure with nothing left to try.
            Some(AuthResult::Failure { remaining_methods, .. }) if remaining_methods.is_empty() => {
                return Err(login.hung_up().await);
            }
            Some(AuthResult::Failure { remaining_methods, partial_success }) => {
                login.note_failure(&remaining_methods, partial_success);
            }
            None => {}
        }
        answer = match server.login.methods.iter().copied().find(|method| login.can_use(*method)) {
            Some(Method::PublicKey) => login.offer_next_key().await?,
            Some(Method::KeyboardInteractive) => login.answer_challenges().await?,
            Some(Method::Password) => login.send_password().await?,
            None => return login.end_without_credentials().await,
        };
        if answer.is_none() && login.handle.is_closed() {
            return Err(login.hung_up().await);
        }
    }
}

fn has_secret(server: &Server) -> bool {
    server.login.password.is_some() || !server.login.answers.is_empty()
}

fn quoting(error: Error, said: Option<String>) -> Error {
    match said {
        Some(said) if error.code() == Code::AuthFailed => fail!("auth_failed-said", cause = error, said = said),
        _ => error,
    }
}

impl Login<'_> {
    /// An account that needs no credential is logged in by this.
    async fn ask_for_methods(&mut self) -> Result<AuthResult> {
        self.has_asked_for_methods = true;
        let answer = promptly(self.server, self.handle.authenticate_none(&self.server.user)).await?;
        answer.map_err(|cause| explain(self.server, &cause))
    }

    fn note_failure(&mut self, remaining_methods: &MethodSet, is_partial_success: bool) {
        self.accepted = remaining_methods.iter().map(|method| <&str>::from(method).to_owned()).collect();
        if !std::mem::replace(&mut self.has_answer, true) {
            self.takes_no_key = !is_partial_success && !self.accepts(Method::PublicKey);
            // The banner that everybody gets explains no refusal.
            self.remarks.take();
        }
        if is_partial_success {
            self.passed.extend(self.tried.pop());
            self.tried.clear();
            self.identities.problems.clear();
        }
    }

    async fn end_without_credentials(&mut self) -> Result<()> {
        let said = self.remarks.take();
        // OpenSSH lets an account in on an empty password only where it takes passwords.
        let may_need_none = !self.has_answer || self.accepts(Method::Password);
        if !self.has_asked_for_methods && may_need_none {
            match self.ask_for_methods().await {
                Ok(AuthResult::Success) => return Ok(()),
                Ok(AuthResult::Failure { remaining_methods, .. }) if !remaining_methods.is_empty() => {
                    self.note_failure(&remaining_methods, false);
                }
                // The refusal of the key stands, whatever came of this.
                _ => {}
            }
        }
        if self.takes_no_key && self.passed.is_empty() {
            // Mending a key would not help.
            self.identities.problems.clear();
        }
        Err(quoting(self.refusal(), said))
    }

    fn accepts(&self, method: Method) -> bool {
        self.accepted.iter().any(|name| name == method.name())
    }

    fn can_use(&self, method: Method) -> bool {
        let login = &self.server.login;
        let has_means = match method {
            Method::PublicKey => !self.identities.list.is_empty(),
            // After a first factor it is asked even without an answer, so that the error can name its question.
            Method::KeyboardInteractive => has_secret(self.server) || !self.passed.is_empty(),
            Method::Password => login.password.is_some(),
        };
        has_means && !self.used_up.contains(&method) && self.accepts(method)
    }

    async fn offer_next_key(&mut self) -> Result<Option<AuthResult>> {
        let Some(identity) = self.identities.list.pop() else { return Ok(None) };
        let description = identity.describe();
        Ok(match self.offer(identity).await {
            Err(error) if error.code() == Code::Unreachable => return Err(error),
            Ok(answer) => {
                self.tried.push(description);
                answer
            }
            // A default key that happens to be locked is no reason to hide what the server said.
            Err(error) if error.code() == Code::PassphraseNeeded && !self.server.login.keys_required => {
                self.tried.push(msg!("tried-locked", key = description));
                None
            }
            Err(error) => {
                self.identities.problems.push(error);
                None
            }
        })
    }

    /// What a key of this type signs with, which only RSA has a choice of.
    async fn hash_for(&self, key: Algorithm) -> Result<Option<HashAlg>> {
        let stated =
            if key.clone().is_rsa() { self.handle.best_supported_rsa_hash().await.ok().flatten() } else { None };
        algorithms::signature_hash(&self.server.algorithms.user_keys, &key, stated)
    }

    async fn offer(&mut self, identity: Identity) -> Result<Option<AuthResult>> {
        let description = identity.describe();
        let Identity { holder, certificate } = identity;
        if let Some(expired) = certificate.as_ref().and_then(identities::expiry) {
            return Err(expired);
        }
        let user = self.server.user.clone();
        match holder {
            Holder::File(path) => {
                let key = identities::load(&path, &self.server.login).await?;
                let key = PrivateKeyWithHashAlg::new(key.clone(), self.hash_for(key.algorithm()).await?);
                let answer = async {
                    match certificate {
                        Some(certificate) => self.handle.authenticate_openssh_cert(user, key, certificate).await.ok(),
                        // The key is at hand, so asking first whether it would do costs a round trip for nothing.
                        None => self.handle.authenticate_publickey_direct(user, key).await.ok(),
                    }
                };
                promptly(self.server, answer).await
            }
            Holder::Agent(key) => {
                let hash = self.hash_for(key.algorithm()).await?;
                let Some(agent) = &mut self.identities.agent else { return Ok(None) };
                let answer = match certificate {
                    Some(certificate) => {
                        self.handle.authenticate_certificate_with(user, certificate, hash, agent).await
                    }
                    None => self.handle.authenticate_publickey_with(user, key, hash, agent).await,
                };
                answer
                    .map(Some)
                    .map_err(|cause| fail!("auth_failed-agent", key = description, cause = cause.to_string()))
            }
        }
    }

    fn secret_for(&self, prompt: &str) -> Option<&Secret> {
        let prompt = prompt.to_lowercase();
        let login = &self.server.login;
        let answer = login.answers.iter().find(|(part, _)| prompt.contains(part)).map(|(_, secret)| secret);
        answer.or(login.password.as_ref().filter(|_| prompt.contains("password") || prompt.contains("mot de passe")))
    }

    async fn answer_challenges(&mut self) -> Result<Option<AuthResult>> {
        self.used_up.push(Method::KeyboardInteractive);
        let mut challenge = self.handle.authenticate_keyboard_interactive_start(&self.server.user, None).await;
        self.tried.push(msg!("tried-interactive"));
        for _ in 0..MOST_CHALLENGES {
            let prompts = match challenge {
                Ok(Challenge::Success) => return Ok(Some(AuthResult::Success)),
                Ok(Challenge::Failure { remaining_methods, partial_success }) => {
                    return Ok(Some(AuthResult::Failure { remaining_methods, partial_success }));
                }
                Ok(Challenge::InfoRequest { prompts, .. }) => prompts,
                Err(_) => return Ok(None),
            };
            let mut answers = Vec::new();
            for asked in prompts {
                answers.push(match self.secret_for(&asked.prompt) {
                    Some(secret) => reveal(secret).await?,
                    None if self.can_use(Method::Password) => String::new(),
                    None => {
                        return Err(fail!(
                            "auth_failed-question",
                            address = self.server.address(),
                            prompt = asked.prompt.trim()
                        ));
                    }
                });
            }
            self.has_sent_secret |= !answers.is_empty();
            challenge = self.handle.authenticate_keyboard_interactive_respond(answers).await;
        }
        Err(self.refusal())
    }

    async fn send_password(&mut self) -> Result<Option<AuthResult>> {
        self.used_up.push(Method::Password);
        let Some(secret) = &self.server.login.password else { return Ok(None) };
        let password = reveal(secret).await?;
        self.tried.push(msg!("tried-password"));
        self.has_sent_secret = true;
        Ok(self.handle.authenticate_password(&self.server.user, password).await.ok())
    }

    /// A reset is dialled again, so it must never stand for a refusal: servers lock accounts out for those.
    async fn hung_up(&mut self) -> Error {
        let address = self.server.address();
        let may_start_with_banner = !self.has_answer && !self.has_asked_for_methods;
        let said = if may_start_with_banner {
            self.remarks.take_last_after_banner().await
        } else {
            self.remarks.take_last().await
        };
        match (said, self.tried.len()) {
            (Some(said), 0) => fail!("unreachable-said", address = address, said = said),
            (None, 0 | 1) if !self.has_sent_secret => explain(self.server, &russh::Error::Disconnect),
            (said, _) => {
                let tried = self.tried.clone();
                quoting(fail!("auth_failed-hung_up", user = &self.server.user, address = address, tried = tried), said)
            }
        }
    }

    fn refusal(&self) -> Error {
        if let Some(problem) = self.identities.problems.first() {
            return problem.clone();
        }
        let user = &self.server.user;
        let address = self.server.address();
        let accepted = self.accepted.clone();
        let mut tried = self.tried.clone();
        let passed = self.passed.clone();
        if !passed.is_empty() && tried.is_empty() {
            fail!("auth_failed-further_factor", user = user, address = address, accepted = accepted, passed = passed)
        } else if !passed.is_empty() {
            fail!("auth_failed-wrong_factor", user = user, address = address, passed = passed, tried = tried)
        } else if self.takes_no_key && !has_secret(self.server) {
            fail!("auth_failed-no_keys", user = user, address = address, accepted = accepted)
        } else {
            tried.extend(self.identities.no_agent.clone());
            fail!("auth_failed", user = user, address = address, accepted = accepted, tried = tried)
        }
    }
}
