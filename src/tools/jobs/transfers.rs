//! `task_transfer` and `task_transfer_multi`.

use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

use crate::error::{Result, fail};
use crate::model::job::Kind;
use crate::model::pickup::Pickup;
use crate::model::spec::{Location, Pair, Side, Transfer, Work};
use crate::pipeline::arguments::{Names, SudoChoice};
use crate::pipeline::call::{seconds, time_limit};
use crate::pipeline::describe::EACH_SERVER;
use crate::pipeline::job_request::{JobRequest, Options, RequestedStep};
use crate::pipeline::limits::check_path;
use crate::pipeline::{Call, Tool, Toolset};
use crate::transfer::Excludes;

const DEFAULT_SETTLE: f64 = 10.0;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::job("task_transfer", Toolset::Default, one).unlisting(&["priority", "run_at", "after", "notify_room"]),
        Tool::job("task_transfer_multi", Toolset::Queue, several),
    ]
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Direction {
    Upload,
    Download,
    ServerToServer,
}

#[derive(Deserialize, JsonSchema)]
struct Paths {
    local: Option<String>,
    remote: String,
    source_alias: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct TransferOptions {
    alias: Names,
    direction: Direction,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    sync: bool,
    #[serde(default)]
    delete: bool,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde(default)]
    verify: bool,
    #[serde(default)]
    in_place: bool,
    limit_rate: Option<u64>,
    sudo: Option<SudoChoice>,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
}

#[derive(Deserialize, JsonSchema)]
pub struct TransferArguments {
    #[serde(flatten)]
    transfer_options: TransferOptions,
    #[serde(flatten)]
    paths: Paths,
    pickup: Option<PickupArguments>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
struct PickupArguments {
    #[schemars(range(min = 0))]
    settle: Option<f64>,
    #[serde(default)]
    remove: bool,
    move_to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct MultiTransferArguments {
    #[serde(flatten)]
    transfer_options: TransferOptions,
    files: Vec<Paths>,
    source_alias: Option<String>,
}

async fn one(call: Arc<Call>, asked: TransferArguments) -> Result<JobRequest> {
    // Only for a download does an empty one ask for anything.
    let is_download = asked.transfer_options.direction == Direction::Download;
    let given = asked.pickup.filter(|given| is_download || *given != PickupArguments::default());
    let pickup = given.map(|given| pickup(given, &asked.transfer_options)).transpose()?;
    start(&call, asked.transfer_options, vec![asked.paths], pickup)
}

fn pickup(PickupArguments { settle, remove, move_to }: PickupArguments, options: &TransferOptions) -> Result<Pickup> {
    let clashes = [
        ("pickup", "sync", options.sync),
        ("pickup", "delete", options.delete),
        ("pickup", "in_place", options.in_place),
        ("pickup.remove", "pickup.move_to", remove && move_to.is_some()),
    ];
    if let Some((first, second, _)) = clashes.into_iter().find(|(.., does_clash)| *does_clash) {
        return Err(fail!("bad_argument-together", first = first, second = second));
    } else if options.direction != Direction::Download {
        return Err(fail!("bad_argument-pickup"));
    }
    move_to.as_ref().map(|folder| check_path("pickup.move_to", folder)).transpose()?;
    Ok(Pickup { settle: seconds(settle.unwrap_or(DEFAULT_SETTLE)), remove, move_to })
}

async fn several(
    call: Arc<Call>,
    MultiTransferArguments { transfer_options, mut files, source_alias }: MultiTransferArguments,
) -> Result<JobRequest> {
    files
        .iter_mut()
        .filter(|paths| paths.source_alias.is_none())
        .for_each(|paths| paths.source_alias.clone_from(&source_alias));
    start(&call, transfer_options, files, None)
}

fn located(name: &str, side: Side, path: String) -> Result<Location> {
    check_path(name, &path).map(|()| Location { side, path })
}

fn pair(call: &Call, direction: Direction, Paths { local, remote, source_alias }: Paths) -> Result<Pair> {
    let remote = located("remote", Side::Target, remote)?;
    if direction == Direction::ServerToServer {
        let source = source_alias.ok_or_else(|| fail!("missing_argument", name = "source_alias"))?;
        let alias = call.one_server("source_alias", &source)?;
        return Ok(Pair {
            source: located("local", Side::Server(alias), local.unwrap_or_else(|| remote.path.clone()))?,
            destination: remote,
        });
    }
    if source_alias.is_some() {
        return Err(fail!("bad_argument-source_alias"));
    }
    let mut local = located("local", Side::Local, local.ok_or_else(|| fail!("missing_argument", name = "local"))?)?;
    local.path = call.local_path(&local.path)?;
    Ok(if direction == Direction::Upload {
        Pair { source: local, destination: remote }
    } else {
        Pair { source: remote, destination: local }
    })
}

fn start(
    call: &Call,
    transfer_options: TransferOptions,
    files: Vec<Paths>,
    pickup: Option<Pickup>,
) -> Result<JobRequest> {
    let TransferOptions {
        alias,
        direction,
        force,
        sync,
        delete,
        exclude,
        verify,
        in_place,
        limit_rate,
        sudo,
        timeout,
        options,
    } = transfer_options;
    let targets = call.targets(&alias)?;
    call.check_count(files.len().max(exclude.len()))?;
    Excludes::new(&exclude, false)?;
    let pairs = files.into_iter().map(|paths| pair(call, direction, paths)).collect::<Result<Vec<_>>>()?;
    let first = pairs.first().ok_or_else(|| fail!("bad_argument-empty", name = "files"))?;
    let target = if let [only] = &targets.aliases[..] { only.as_str() } else { EACH_SERVER };
    let show = |location: &Location| match &location.side {
        Side::Local => location.path.clone(),
        side => format!("{}:{}", side.alias(target), location.path),
    };
    let summary =
        format!("{} → {}{}", show(&first.source), show(&first.destination), if pairs.len() > 1 { ", …" } else { "" });
    let transfer = Transfer {
        pairs,
        force,
        sync,
        delete,
        exclude,
        verify,
        in_place,
        limit_rate: limit_rate.filter(|rate| *rate > 0),
        sudo: SudoChoice::user(sudo)?,
        timeout: timeout.and_then(time_limit),
        roots: None,
        folder_per_server: direction == Direction::Download && !targets.single,
        pickup,
    };
    Ok(RequestedStep::new(Work::Transfer(transfer), Kind::Transfer, summary, targets, options).into())
}
