//! Serving one client.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use crate::app::App;
use crate::dashboard::Dashboard;
use crate::error::{Error, Result, fail};
use crate::handshake::{self, Hello, Intent, LONGEST_MESSAGE, VERSION, Welcome};
use crate::mcp::Handler;
use crate::model::audit::Record;
use crate::paths::is_same_file;
use crate::pipeline::Role;
use crate::platform::{self, LocalStream};
use crate::sync::{Lock, on_own_thread};
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::BufReader;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const OUTLET_BYTES: usize = 64 << 10;

async fn welcome(app: &Arc<App>, hello: &Hello) -> Result<Welcome> {
    let config = app.live_setup.config_file.clone();
    match &hello.config {
        Some(named) if !matches!(hello.intent, Intent::Status | Intent::Stop) && !is_same_file(named, &config) => {
            Err(fail!("config_mismatch", named = named, bound = config))
        }
        _ => Ok(Welcome {
            version: VERSION.into(),
            pid: std::process::id(),
            language: hello.caller.language(app.setup().ok().as_ref().map(|setup| &setup.config)),
            config,
            unfinished_jobs: app.store.totals().await.map_or(0, |totals| totals.unfinished),
        }),
    }
}

pub async fn serve(
    mut stream: LocalStream,
    app: Arc<App>,
    dashboard: Arc<Dashboard>,
    stop: CancellationToken,
) -> Result<()> {
    let peer = stream.peer_cred().map_err(Error::internal)?;
    if peer.uid() != platform::user_id() {
        return Ok(());
    }
    // The client sends nothing more until it is welcomed, so this buffer keeps nothing.
    let mut hello: Hello = handshake::receive(&mut BufReader::new(&mut stream)).await.map_err(Error::internal)?;
    hello.caller.pid = peer.pid();
    if hello.caller.agent.is_some() {
        app.scheduler.latest_agent.locked().clone_from(&hello.caller.agent);
    }
    let welcome = welcome(&app, &hello).await;
    handshake::send(&mut stream, &welcome).await.map_err(Error::internal)?;
    let record = |tool: &str| {
        let who = Some("operator".into());
        let tool = Some(tool.to_owned());
        Record { id: uuid::Uuid::new_v4(), who, pid: peer.pid(), tool, ..Record::default() }
    };
    match (welcome.map(|_| hello.intent)?, hello.caller.role) {
        (Intent::Mcp, role) => {
            hello.caller.is_command_line = role == Role::Operator;
            let (reader, mut writer) = stream.into_split();
            let handler = Handler::new(app, Arc::new(hello.caller));
            let mut gone = Some(handler.gone.clone().drop_guard());
            let reader = InspectReader::new(reader, move |bytes| drop(gone.take_if(|_| bytes.is_empty())));
            // Answers that are ready together then leave in one write.
            let (outlet, mut answers) = tokio_util::io::simplex::new(OUTLET_BYTES);
            let forwarding = async move { tokio::io::copy(&mut answers, &mut writer).await };
            let _forwarding = AbortOnDropHandle::new(tokio::spawn(forwarding));
            let transport = AsyncRwTransport::new_server(reader, outlet).with_max_line_length(LONGEST_MESSAGE * 2);
            let service = rmcp::serve_server(handler, transport).await.map_err(Error::internal)?;
            service.waiting().await.map_err(Error::internal)?;
        }
        (Intent::Status, _) | (_, Role::Agent) => {}
        (Intent::Stop, Role::Operator) => stop.cancel(),
        (Intent::Dashboard, Role::Operator) => {
            let url = app.store.record(record("dashboard")).await.and(dashboard.invite(hello.caller).await);
            handshake::send(&mut stream, &url).await.map_err(Error::internal)?;
        }
        (intent, Role::Operator) => {
            let record = record(if intent == Intent::Export { "export" } else { "restore" });
            // An export is the way out of a full or failing disk.
            app.store
                .record(record)
                .await
                .or_else(|error| if intent == Intent::Export { Ok(()) } else { Err(error) })?;
            let stream = stream
                .into_std()
                .and_then(|stream| stream.set_nonblocking(false).map(|()| stream))
                .map_err(Error::internal)?;
            let same_app = app.clone();
            on_own_thread(move || {
                let mut out = BufWriter::new(&stream);
                let counts = match intent {
                    Intent::Restore { resume } => {
                        crate::backup::restore(&*app.store, &app.outputs, &mut std::io::BufReader::new(&stream), resume)
                    }
                    _ => crate::backup::export(&app, &mut out).map(|jobs| (jobs, jobs)),
                };
                serde_json::to_writer(&mut out, &counts).map_err(Error::internal)?;
                out.write_all(b"\n").and_then(|()| out.flush()).map_err(Error::internal)
            })
            .await?;
            crate::tools::reconcile_tunnels(same_app).await?;
        }
    }
    Ok(())
}
