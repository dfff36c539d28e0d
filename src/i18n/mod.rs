//! Sentences as data, translated only when somebody reads them.

mod catalogue;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use fluent::{FluentArgs, FluentValue};
use serde::{Deserialize, Serialize};
use typed_path::{UnixPath, UnixPathBuf};

use catalogue::Catalogue;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Language {
    #[default]
    En,
    Fr,
}

macro_rules! catalogue {
    ($code:literal) => {
        catalogue!($code, "cli", "cluster", "errors", "jobs", "tools", "web")
    };
    ($code:literal, $($file:literal),+) => {
        concat!($(include_str!(concat!("../../locales/", $code, "/", $file, ".ftl"))),+)
    };
}

static ENGLISH: LazyLock<Catalogue> = LazyLock::new(|| Catalogue::new("en", Language::En.source()));
static FRENCH: LazyLock<Catalogue> = LazyLock::new(|| Catalogue::new("fr", Language::Fr.source()));

impl Language {
    /// Reads `fr` as well as a locale such as `fr_CA.UTF-8`.
    pub fn parse(tag: &str) -> Option<Self> {
        match tag.split(['-', '_', '.']).next()?.to_lowercase().as_str() {
            "en" => Some(Self::En),
            "fr" => Some(Self::Fr),
            _ => None,
        }
    }

    pub fn of_system() -> Self {
        sys_locale::get_locale().and_then(|tag| Self::parse(&tag)).unwrap_or_default()
    }

    fn source(self) -> &'static str {
        match self {
            Self::En => catalogue!("en"),
            Self::Fr => catalogue!("fr"),
        }
    }

    /// Those whose keys have this start, each under the rest of its key.
    pub fn sentences(self, start: &str) -> impl Iterator<Item = (&str, String)> {
        let keys = self.source().lines().filter_map(|line| Some(line.split_once(" =")?.0));
        keys.filter_map(move |key| Some((key.strip_prefix(start)?, self.text(key))))
    }

    fn catalogue(self) -> &'static Catalogue {
        match self {
            Self::En => &ENGLISH,
            Self::Fr => &FRENCH,
        }
    }

    pub fn knows(self, key: &str) -> bool {
        self.catalogue().has(key)
    }

    pub fn text(self, key: &str) -> String {
        self.say(&Message::new(key.to_owned()))
    }

    pub fn say(self, message: &Message) -> String {
        // A stored key that this release lacks still shows its values.
        self.format(message, None).unwrap_or_else(|| format!("{} {:?}", message.key, message.args))
    }

    pub fn attribute(self, message: &Message, name: &str) -> Option<String> {
        self.format(message, Some(name))
    }

    fn format(self, message: &Message, attribute: Option<&str>) -> Option<String> {
        // `Error::within` keeps the code in its key, and every code shares one sentence.
        let key =
            if message.key.starts_with("error-") && message.key.ends_with("-within") { "within" } else { &message.key };
        let bundle = self.catalogue().bundle(key)?;
        let entry = bundle.get_message(key)?;
        let pattern = match attribute {
            Some(name) => entry.get_attribute(name)?.value(),
            None => entry.value()?,
        };
        let mut args = FluentArgs::new();
        for (name, value) in &message.args {
            let value = match value {
                Value::Number(number) => FluentValue::from(*number),
                other => FluentValue::from(self.show(other)),
            };
            args.set(name.as_ref(), value);
        }
        Some(bundle.format_pattern(pattern, Some(&args), &mut Vec::new()).into_owned())
    }

    pub fn show(self, value: &Value) -> String {
        match value {
            Value::Text(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Millis(millis) => self.duration(*millis),
            Value::Bytes(bytes) => self.size(*bytes),
            Value::Message(message) => self.say(message),
            Value::List(items) if items.is_empty() => self.say(&msg!("list-empty")),
            Value::List(items) => items.iter().map(|item| self.show(item)).collect::<Vec<_>>().join(", "),
        }
    }

    fn duration(self, millis: u64) -> String {
        let seconds = millis / 1000;
        let units = [
            (seconds / 86_400, msg!("unit-days", count = seconds / 86_400)),
            (seconds / 3600 % 24, msg!("unit-hours", count = seconds / 3600 % 24)),
            (seconds / 60 % 60, msg!("unit-minutes", count = seconds / 60 % 60)),
            (seconds % 60, msg!("unit-seconds", count = seconds % 60)),
        ];
        let mut largest =
            units.into_iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
        self.say(&match (largest.next(), largest.next()) {
            (Some((_, first)), Some((_, second))) => msg!("unit-pair", first = first, second = second),
            (Some((_, only)), None) => only,
            _ => msg!("unit-milliseconds", count = millis),
        })
    }

    fn size(self, bytes: u64) -> String {
        let power = (bytes.max(1).ilog2() / 10).min(4);
        if power == 0 {
            return self.say(&msg!("unit-bytes", count = bytes));
        }
        let tenths = ((u128::from(bytes) * 10) >> (10 * power)) as u64;
        self.say(&msg!("unit-size", whole = tenths / 10, tenths = tenths % 10, power = power))
    }
}

/// A catalogue key with its values. Keys are stored with jobs, so a released key stays.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    pub key: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<(Cow<'static, str>, Value)>,
}

impl Message {
    pub fn new(key: impl Into<Cow<'static, str>>) -> Self {
        Self { key: key.into(), args: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.args.push((name.into(), value.into()));
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Text(String),
    Number(i64),
    Millis(u64),
    Bytes(u64),
    Message(Message),
    List(Vec<Value>),
}

/// Keeps an error small when it quotes an oversized argument or a server's answer.
const QUOTED_CHARS: usize = 1000;

/// Secrets are hidden first, since the start of one could not be recognised afterwards.
pub fn shorten(text: &str, chars: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(chars) else { return text.to_owned() };
    let masks = crate::masks::current();
    let mut kept = text.as_bytes()[..text.len().min(end + masks.longest)].to_vec();
    masks.hide_bytes(&mut kept);
    format!("{}…", String::from_utf8_lossy(&kept[..end]))
}

/// With whatever a terminal or a dialog would act on written out as an escape.
pub fn harmless(text: &str) -> String {
    let is_active = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n")
        .chars()
        .flat_map(|c| if is_active(c) { c.escape_default().collect() } else { vec![c] })
        .collect()
}

macro_rules! values {
    ($($($source:ty),+ => |$value:ident| $body:expr;)+) => {
        $($(impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $body
            }
        })+)+
    };
}

values! {
    &str => |text| Self::Text(shorten(text, QUOTED_CHARS));
    String, &String, Cow<'_, str> => |text| Self::from(&text[..]);
    &Path, &PathBuf, PathBuf => |path| path.to_string_lossy().into();
    &UnixPath, &UnixPathBuf, UnixPathBuf => |path| path.to_string_lossy().into();
    u16, u32, i32 => |number| Self::Number(number.into());
    i64 => |number| Self::Number(number);
    u64, usize => |number| Self::Number(number.try_into().unwrap_or(i64::MAX));
    Duration => |duration| Self::Millis(duration.as_millis().try_into().unwrap_or(u64::MAX));
    Message => |message| Self::Message(message);
    uuid::Uuid, jiff::Timestamp => |value| Self::Text(value.to_string());
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! msg {
    ($key:expr $(, $name:ident = $value:expr)* $(,)?) => {
        $crate::i18n::Message::new($key)$(.with(stringify!($name), $value))*
    };
}
pub(crate) use msg;
