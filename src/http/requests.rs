//! What the command line asks of a daemon elsewhere, beside its calls. Each answer has the bytes that the daemon's own
//! socket would give: the welcome, and then what was asked for.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Extension, Path, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::HttpState;
use super::gate::{self, Bearer};
use crate::backup;
use crate::error::{Error, Result, fail};
use crate::handshake::{self, Welcome};
use crate::pipeline::{Call, Caller};

const BUFFERED_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Asked {
    Status,
    Dashboard,
    Stop,
    Export,
    Backup,
}

async fn authorize(call: &Call, asked: Asked) -> Result<()> {
    let name = asked.into();
    let allowed = match asked {
        Asked::Status => return Ok(()),
        Asked::Dashboard if call.caller.role.is_person() => Ok(()),
        _ => call.check_full_operator(name),
    };
    let store = &call.app.store;
    match allowed {
        // An export or a backup is the way out of a full or failing disk.
        Ok(()) if matches!(asked, Asked::Export | Asked::Backup) => {
            store.record(call.caller.record_of(name)).await.or(Ok(()))
        }
        Ok(()) => store.record(call.caller.record_of(name)).await,
        Err(refusal) => {
            let record = call.clone().of_tool(name, &Default::default()).record_of_failure(&refusal);
            drop(store.record(record).await);
            Err(refusal)
        }
    }
}

async fn answer(state: &HttpState, bearer: Bearer, asked: Asked) -> Result<Body> {
    let app = state.app.clone();
    let call = Call::new(app.clone(), Arc::new(bearer.caller.clone()))?;
    authorize(&call, asked).await?;
    let mut lines = Vec::new();
    let welcome = Ok::<_, Error>(Welcome::for_caller(&app, &bearer.caller).await);
    handshake::send(&mut lines, &welcome).await.map_err(Error::internal)?;
    let kind = match asked {
        Asked::Export => backup::Kind::Export,
        Asked::Backup => backup::Kind::Backup,
        Asked::Status => return Ok(lines.into()),
        Asked::Dashboard => {
            let address = Ok::<_, Error>(state.dashboard.invite(bearer.caller, bearer.secret));
            return handshake::send(&mut lines, &address).await.map(|()| lines.into()).map_err(Error::internal);
        }
        Asked::Stop => {
            // Only once the answer has been taken, or given up.
            let stop = app.stop.clone().drop_guard();
            let answer = stream::iter([Ok::<_, std::io::Error>(lines)]).map(move |piece| (piece, &stop).0);
            return Ok(Body::from_stream(answer));
        }
    };
    let (mut writer, reader) = tokio::io::duplex(BUFFERED_BYTES);
    writer.write_all(&lines).await.map_err(|cause| fail!("internal", cause = &cause))?;
    tokio::spawn(backup::send(app, kind, writer));
    Ok(Body::from_stream(ReaderStream::with_capacity(reader, BUFFERED_BYTES)))
}

pub async fn serve(
    State(state): State<Arc<HttpState>>,
    Extension(bearer): Extension<Bearer>,
    Path(asked): Path<Asked>,
    request: Parts,
) -> Response {
    let system_language = gate::language(&request, header::ACCEPT_LANGUAGE).unwrap_or(bearer.caller.system_language);
    let bearer = Bearer { caller: Caller { system_language, ..bearer.caller }, ..bearer };
    let language = bearer.caller.language;
    match answer(&state, bearer, asked).await {
        Ok(body) => body.into_response(),
        Err(error) => gate::reject(&state, error, language).await,
    }
}
