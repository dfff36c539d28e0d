//! Typed reading of TOML, with errors that give file and line in the reader's language.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::files::{self, TextFile};
use crate::error::{Error, Result, fail, nearest};
use crate::i18n::{Message, msg};
use crate::model::server::Secret;

/// A value with the dotted key that leads to it.
#[derive(Clone)]
pub struct Node<'a> {
    file: &'a TextFile,
    pub name: &'a str,
    key: String,
    offset: usize,
    value: &'a DeValue<'a>,
}

pub fn parse(file: &TextFile) -> Result<DeValue<'_>> {
    DeTable::parse(&file.text).map(|table| DeValue::Table(table.into_inner())).map_err(|error| {
        let line = file.line_at(error.span().map_or(0, |span| span.start));
        let has_backslash = file.lines().nth(line - 1).is_some_and(|(_, text)| text.contains('\\'));
        let is_about_escape = has_backslash && ["escape", "unicode"].iter().any(|word| error.message().contains(word));
        let error = match is_about_escape {
            true => fail!("bad_config-backslash"),
            false => fail!("bad_config-syntax", cause = error.message()),
        };
        error.within(file.place(line))
    })
}

impl<'a> Node<'a> {
    pub fn root(file: &'a TextFile, value: &'a DeValue<'a>) -> Self {
        Self { file, name: "", key: String::new(), offset: 0, value }
    }

    pub fn line(&self) -> usize {
        self.file.line_at(self.offset)
    }

    pub fn place(&self) -> Message {
        self.file.place(self.line())
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(self.place())
    }

    pub fn expected(&self, what: Message) -> Error {
        self.blame(fail!("bad_config-value", key = &self.key, expected = what))
    }

    pub fn unknown(&self, known: &[&str]) -> Error {
        self.blame(fail!("bad_config-key", key = &self.key, nearest = nearest(self.name, known.iter().copied(), 1)))
    }

    pub fn entries(&self) -> Result<Vec<Node<'a>>> {
        let DeValue::Table(table) = self.value else { return Err(self.expected(msg!("expected-table"))) };
        let child = |(name, value): (&'a Spanned<_>, &'a Spanned<DeValue<'a>>)| {
            let text: &str = AsRef::as_ref(name.get_ref());
            let key = if self.key.is_empty() { text.to_owned() } else { format!("{}.{text}", self.key) };
            Node { file: self.file, name: text, key, offset: name.span().start, value: value.get_ref() }
        };
        Ok(table.iter().map(child).collect())
    }

    pub fn text(&self) -> Result<String> {
        match self.value {
            DeValue::String(text) => Ok(text.to_string()),
            _ => Err(self.expected(msg!("expected-string"))),
        }
    }

    /// The value as typed, so that `22` and `"22"` read alike.
    fn scalar(&self) -> String {
        match self.value {
            DeValue::String(text) => text.trim().to_owned(),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .unwrap_or_default(),
            DeValue::Float(number) => number.as_str().to_owned(),
            DeValue::Boolean(value) => value.to_string(),
            _ => String::new(),
        }
    }

    /// Of a list; anything else stands for a list of one.
    pub fn items(&self) -> Vec<Self> {
        let item =
            |item: &'a Spanned<DeValue<'a>>| Node { value: item.get_ref(), offset: item.span().start, ..self.clone() };
        if let DeValue::Array(items) = self.value { items.iter().map(item).collect() } else { vec![self.clone()] }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.items().iter().map(Self::text).collect()
    }

    pub fn boolean(&self) -> Result<bool> {
        self.scalar().to_lowercase().parse().map_err(|_| self.expected(msg!("expected-boolean")))
    }

    pub fn count(&self) -> Result<usize> {
        self.scalar().parse().ok().filter(|count| *count > 0).ok_or_else(|| self.expected(msg!("expected-count")))
    }

    pub fn port(&self) -> Result<u16> {
        self.scalar().parse().ok().filter(|port| *port > 0).ok_or_else(|| self.expected(msg!("expected-port")))
    }

    pub fn ports(&self) -> Result<Vec<u16>> {
        self.items().iter().map(Self::port).collect()
    }

    pub fn ip_address(&self) -> Result<std::net::IpAddr> {
        self.scalar().parse().map_err(|_| self.expected(msg!("expected-ip_address")))
    }

    pub fn size(&self) -> Result<u64> {
        let size: bytesize::ByteSize = self.scalar().parse().map_err(|_| self.expected(msg!("expected-size")))?;
        Ok(size.as_u64())
    }

    pub fn duration(&self) -> Result<Duration> {
        parse_duration(&self.scalar()).ok_or_else(|| self.expected(msg!("expected-duration")))
    }

    pub fn positive_duration(&self) -> Result<Duration> {
        Some(self.duration()?).filter(|time| !time.is_zero()).ok_or_else(|| self.expected(msg!("expected-duration")))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&'static str, T)]) -> Result<T> {
        let typed = self.scalar();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed));
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>();
        found.map(|(_, value)| *value).ok_or_else(|| self.expected(msg!("expected-choice", choices = names())))
    }

    pub fn folder(&self) -> &Path {
        self.file.path.parent().unwrap_or(Path::new("/"))
    }

    fn resolve(&self, path: &str) -> Result<PathBuf> {
        // In double quotes, `C:\temp` holds a tab.
        if path.get(1..2) == Some(":") && path.contains(char::is_control) {
            return Err(self.blame(fail!("bad_config-backslash")));
        }
        Ok(files::resolve(path, self.folder()))
    }

    pub fn path(&self) -> Result<PathBuf> {
        self.resolve(&self.text()?)
    }

    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        self.texts()?.iter().map(|text| self.resolve(text)).collect()
    }

    pub fn json(&self) -> Result<serde_json::Value> {
        Ok(match self.value {
            DeValue::Table(_) => {
                self.entries()?.iter().map(|entry| Ok((entry.name, entry.json()?))).collect::<Result<_>>()?
            }
            DeValue::Array(_) => self.items().iter().map(Self::json).collect::<Result<_>>()?,
            DeValue::String(text) => text.to_string().into(),
            DeValue::Datetime(time) => time.to_string().into(),
            _ => serde_json::from_str(&self.scalar()).map_err(|_| self.expected(msg!("expected-string")))?,
        })
    }

    pub fn secret(&self) -> Result<Secret> {
        match (self.text(), self.entries().as_deref()) {
            (Ok(text), _) => Ok(Secret::Text(text)),
            (_, Ok([source])) => match source.name {
                "env" => Ok(Secret::Variable(source.text()?)),
                "file" => Ok(Secret::File(source.path()?)),
                "command" => Ok(Secret::Command { command: source.text()?, folder: self.folder().to_owned() }),
                _ => Err(source.unknown(&["env", "file", "command"])),
            },
            _ => Err(self.expected(msg!("expected-secret"))),
        }
    }
}

/// Keeps sums of times far from overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Seconds, or text such as `15m` and `30d`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => {
            let span: jiff::Span = text.parse().ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()?
        }
    };
    Some(duration.min(LONGEST))
}

/// A time with its offset; a date or a time of this machine's zone; or how long ago, as in `2h`.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    let local = || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(jiff::tz::TimeZone::system()).ok();
    let ago = || crate::model::now().checked_sub(parse_duration(text)?).ok();
    text.parse().ok().or_else(|| Some(local()?.timestamp())).or_else(ago)
}

/// For the end of a span, where a date stands for all of that day.
pub fn parse_end_time(text: &str) -> Option<Timestamp> {
    let is_date = text.trim().len() == "2027-01-31".len() && text.matches('-').count() == 2;
    if is_date { parse_time(&format!("{}T23:59:59.999", text.trim())) } else { parse_time(text) }
}
