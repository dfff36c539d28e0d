//! Sentences for the dashboard, whose reader has buttons where others have tools and flags. `dashboard-KEY` takes the
//! place of the sentence `KEY`, or of the hint if that is an error.

use crate::error::{Error, ShownError};
use crate::i18n::{Language, Message, Value};
use crate::masks::hidden;

fn variant(message: &Message, language: Language) -> Option<Message> {
    let key = format!("dashboard-{}", message.key);
    language.knows(&key).then(|| Message { key: key.into(), args: message.args.clone() })
}

pub fn sentence(message: &Message, language: Language) -> Message {
    let own = variant(message, language).filter(|_| !message.key.starts_with("error-"));
    let mut worded = own.unwrap_or_else(|| message.clone());
    for (_, value) in &mut worded.args {
        if let Value::Message(inner) = value {
            *inner = sentence(inner, language);
        }
    }
    worded
}

fn hint(error: &Error, language: Language) -> Option<String> {
    match variant(&error.0, language) {
        Some(hint) => Some(hidden(language.say(&hint))),
        None if error.is_wrapped() => hint(&error.cause()?, language),
        None => None,
    }
}

pub fn show(error: &Error, language: Language) -> ShownError {
    let shown = error.show_to(true, language);
    ShownError { hint: hint(error, language).unwrap_or(shown.hint), ..shown }
}
