//! Serving one client.

use std::sync::{Arc, LazyLock};

use crate::app::App;
use crate::backup::{self, Kind};
use crate::dashboard::Dashboard;
use crate::error::{Error, Result, fail};
use crate::handshake::{self, Hello, Intent, LONGEST_MESSAGE, Welcome};
use crate::mcp::Handler;
use crate::paths::is_same_file;
use crate::pipeline::Role;
use crate::platform::{self, AcceptedStream};
use crate::sync::{Lock, on_own_thread};
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::BufReader;
use tokio_util::io::{InspectReader, SyncIoBridge};
use tokio_util::task::AbortOnDropHandle;

/// Only the daemon's own account can connect.
static ACCOUNT: LazyLock<String> = LazyLock::new(platform::user_name);
const OUTLET_BYTES: usize = 64 << 10;

async fn welcome(app: &Arc<App>, hello: &Hello) -> Result<Welcome> {
    let config = app.live_setup.config_file.clone();
    match &hello.config {
        Some(named) if !matches!(hello.intent, Intent::Status | Intent::Stop) && !is_same_file(named, &config) => {
            Err(fail!("config_mismatch", named = named, bound = config))
        }
        _ => Ok(Welcome::for_caller(app, &hello.caller).await),
    }
}

pub async fn serve(
    mut stream: AcceptedStream,
    pid: Option<i32>,
    app: Arc<App>,
    dashboard: Arc<Dashboard>,
) -> Result<()> {
    // The client sends nothing more until it is welcomed, so this buffer keeps nothing.
    let mut hello: Hello = handshake::receive(&mut BufReader::new(&mut stream)).await.map_err(Error::internal)?;
    hello.caller.pid = pid;
    hello.caller.name = (hello.caller.role == Role::Operator).then(|| ACCOUNT.clone()).filter(|name| !name.is_empty());
    if hello.caller.agent.is_some() {
        app.scheduler.latest_agent.locked().clone_from(&hello.caller.agent);
    }
    let welcome = welcome(&app, &hello).await;
    handshake::send(&mut stream, &welcome).await.map_err(Error::internal)?;
    let record = hello.caller.record_of(hello.intent.into());
    match (welcome.map(|_| hello.intent)?, hello.caller.role) {
        (Intent::Mcp, role) => {
            hello.caller.is_command_line = role == Role::Operator;
            let (reader, mut writer) = platform::split(stream);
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
        (Intent::Status, _) | (_, Role::Agent | Role::Viewer | Role::Approver) => {}
        (Intent::Stop, Role::Operator) => app.stop.cancel(),
        (Intent::Dashboard, Role::Operator) => {
            let url = app.store.record(record).await.and(dashboard.invite(hello.caller).await);
            handshake::send(&mut stream, &url).await.map_err(Error::internal)?;
        }
        (intent @ (Intent::Export | Intent::Backup), Role::Operator) => {
            // They are the way out of a full or failing disk.
            drop(app.store.record(record).await);
            backup::send(app, if intent == Intent::Export { Kind::Export } else { Kind::Backup }, stream).await?;
        }
        (Intent::Restore { resume }, Role::Operator) => {
            app.store.record(record).await?;
            let (reader, mut writer) = platform::split(stream);
            let mut reader = std::io::BufReader::new(SyncIoBridge::new(reader));
            let restorer = app.clone();
            let counts =
                on_own_thread(move || backup::restore(&*restorer.store, &restorer.outputs, &mut reader, resume));
            handshake::send(&mut writer, &counts.await).await.map_err(Error::internal)?;
            drop(writer);
            crate::tools::reconcile_tunnels(app).await?;
        }
    }
    Ok(())
}
