//! What a client said when it opened its session. An idle session is closed after five minutes, and the SDKs do not open
//! another, so it is opened again from this when its client comes back.

use std::sync::Mutex;

use async_trait::async_trait;
use indexmap::IndexMap;
use rmcp::transport::streamable_http_server::session::store::{SessionState, SessionStore, SessionStoreError};

use crate::sync::Lock;

/// For each token, since many clients leave without closing theirs.
const MOST_SESSIONS: usize = 2000;
const LARGEST_STATE: usize = 16 << 10;

/// The one that was opened longest ago comes first.
#[derive(Default)]
pub struct Sessions(Mutex<IndexMap<String, SessionState>>);

#[async_trait]
impl SessionStore for Sessions {
    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        let mut sessions = self.0.locked();
        let state = sessions.shift_remove(id);
        sessions.extend(state.clone().map(|state| (id.to_owned(), state)));
        Ok(state)
    }

    async fn store(&self, id: &str, state: &SessionState) -> Result<(), SessionStoreError> {
        if serde_json::to_vec(state)?.len() <= LARGEST_STATE {
            let mut sessions = self.0.locked();
            sessions.insert(id.to_owned(), state.clone());
            if sessions.len() > MOST_SESSIONS {
                sessions.shift_remove_index(0);
            }
        }
        Ok(())
    }

    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        self.0.locked().shift_remove(id);
        Ok(())
    }
}
