//! Errors as data: a stable code and values, stored as such and translated when shown.

mod code;

use std::io::{self, ErrorKind};
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::UnixPath;

use crate::i18n::{Language, Message, Value, msg};
use crate::masks::hidden;
pub use code::{Case, Code};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Its catalogue key is `error-CODE` or `error-CODE-variant`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Error(pub Message);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ShownError {
    pub code: String,
    pub message: String,
    pub hint: String,
}

impl ShownError {
    pub fn code(&self) -> Code {
        self.code.parse().unwrap_or(Code::Internal)
    }
}

impl Error {
    /// It is stored only as a part of the key.
    pub fn code(&self) -> Code {
        self.0.key.split('-').nth(1).and_then(|name| name.parse().ok()).unwrap_or(Code::Internal)
    }

    pub fn is(&self, case: Case) -> bool {
        self.0.key == <&str>::from(case)
    }

    /// Why a rule asks for a person, if an approval would lift this error.
    pub fn approval_reason(&self) -> Option<Message> {
        self.part("reason").filter(|_| self.is(Case::NeedsApproval))
    }

    /// Whether `within` made it.
    pub fn is_wrapped(&self) -> bool {
        self.0.key.ends_with("-within")
    }

    /// Trouble with a connection, which a job that has begun waits out.
    pub fn is_transient(&self) -> bool {
        matches!(self.code(), Code::Unreachable | Code::SessionRefused | Code::DatabaseUnavailable)
            || self.is(Case::SilentShell)
    }

    /// The sentence that it holds under this name.
    pub fn part(&self, wanted: &str) -> Option<Message> {
        self.0.args.iter().find_map(|(name, value)| match value {
            Value::Message(message) if name == wanted => Some(message.clone()),
            _ => None,
        })
    }

    pub fn text(&self, wanted: &str) -> Option<&str> {
        self.0.args.iter().find_map(|(name, value)| match value {
            Value::Text(text) if name == wanted => Some(text.as_str()),
            _ => None,
        })
    }

    /// Names `meant` wherever it named `temporary`, which would mean nothing to a reader. False if it did not.
    pub fn rename_path(&mut self, temporary: &UnixPath, meant: &UnixPath) -> bool {
        fn rename(message: &mut Message, old: &Value, new: &Value) -> bool {
            let mut was_named = false;
            for (_, value) in &mut message.args {
                if value == old {
                    *value = new.clone();
                    was_named = true;
                } else if let Value::Message(inner) = value {
                    was_named |= rename(inner, old, new);
                }
            }
            was_named
        }
        rename(&mut self.0, &temporary.into(), &meant.into())
    }

    pub fn cause(&self) -> Option<Self> {
        self.part("cause").map(Self)
    }

    pub fn show(&self, language: Language) -> ShownError {
        self.show_to(false, language)
    }

    /// The operator gets the hint that names verbs and flags, where there is one.
    pub fn show_to(&self, is_operator: bool, language: Language) -> ShownError {
        let hint = (is_operator.then(|| language.attribute(&self.0, "operator")).flatten())
            .or_else(|| language.attribute(&self.0, "hint"))
            .or_else(|| Some(self.cause()?.show_to(is_operator, language).hint));
        let message = hidden(language.say(&self.0));
        let hint = hidden(hint.unwrap_or_default());
        ShownError { code: self.code().name().to_owned(), message, hint }
    }

    /// Wraps this error as the `cause` of a sentence that says where it arose, under the same code.
    pub fn within(self, place: Message) -> Self {
        Self::with_code(self.code(), place, self.clone())
    }

    pub fn with_code(code: Code, place: Message, cause: Self) -> Self {
        let code = code.name();
        Self(Message::new(format!("error-{code}-within")).with("place", place).with("cause", cause.0))
    }

    /// A failure to read or write one of Convoi's own files.
    pub fn of_own_file(path: &Path, cause: &io::Error) -> Self {
        match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => fail!("disk_full-data", path = path),
            _ => fail!("storage", path = path, cause = cause),
        }
    }

    pub fn internal(cause: impl ToString) -> Self {
        fail!("internal", cause = cause.to_string())
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&hidden(Language::En.say(&self.0)))
    }
}

impl From<Error> for Value {
    fn from(error: Error) -> Self {
        Self::Message(error.0)
    }
}

impl From<&io::Error> for Value {
    fn from(error: &io::Error) -> Self {
        Self::Message(match error.kind() {
            ErrorKind::NotFound => msg!("io-not_found"),
            ErrorKind::PermissionDenied => msg!("io-permission_denied"),
            ErrorKind::ConnectionRefused => msg!("io-connection_refused"),
            ErrorKind::ConnectionReset => msg!("io-connection_reset"),
            ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => msg!("io-no_route"),
            ErrorKind::IsADirectory => msg!("io-is_a_folder"),
            ErrorKind::NotADirectory => msg!("io-not_a_folder"),
            ErrorKind::ReadOnlyFilesystem => msg!("io-read_only"),
            _ => return error.to_string().into(),
        })
    }
}

/// The known names that somebody who typed `typed` most likely meant.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>, count: usize) -> Vec<String> {
    let typed = crate::i18n::shorten(typed, 64).to_lowercase();
    let mut scored: Vec<_> =
        known.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name)).collect();
    scored.sort_by(|left, right| right.0.total_cmp(&left.0));
    scored.into_iter().take(count).map(|(_, name)| name.to_owned()).collect()
}

/// The known name that `typed` is a slip for, if any is close enough to be worth a guess.
pub fn near<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = crate::i18n::shorten(typed, 64).to_lowercase();
    let distance = |name: &&str| strsim::damerau_levenshtein(&typed, name);
    let is_close = |name: &&str| {
        let shorter = typed.len().min(name.len());
        distance(name) * 3 <= shorter || (shorter >= 4 && (typed.starts_with(name) || name.starts_with(&typed)))
    };
    known.into_iter().filter(is_close).min_by_key(distance)
}

macro_rules! fail {
    ($key:literal $(, $name:ident = $value:expr)* $(,)?) => {
        $crate::error::Error($crate::i18n::msg!(concat!("error-", $key) $(, $name = $value)*))
    };
}
pub(crate) use fail;
