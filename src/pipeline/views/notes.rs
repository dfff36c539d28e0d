//! The warnings that a server's note adds to the jobs that run there.

use crate::i18n::{Message, msg};
use crate::model::documents::Note;
use crate::pipeline::Call;

const SHOWN_WARNINGS: usize = 10;

pub async fn warnings(call: &Call, alias: &str) -> Vec<Message> {
    let noted = call.app.store.document::<Note>(alias).await.ok().flatten().and_then(|note| note.warnings);
    let noted = noted.unwrap_or_default();
    let more = (noted.len() > SHOWN_WARNINGS)
        .then(|| msg!("warning-more_notes", alias = alias, count = noted.len() - SHOWN_WARNINGS));
    noted.iter().take(SHOWN_WARNINGS).map(|text| msg!("warning-note", alias = alias, text = text)).chain(more).collect()
}
