//! Applying the policy to work on real servers: at submission, and again at each launch.

mod homes;
mod twins;

use std::ops::Range;
use std::sync::Arc;
use std::sync::Mutex;

use uuid::Uuid;

use crate::error::{Result, fail};
use crate::exec::Commander;
use crate::i18n::{Message, msg};
use crate::inventory::setup::Setup;
use crate::model::job::{Approval, Job, Kind, Status};
use crate::model::spec::{Side, Spec, Work};
use crate::model::{later, now};
use crate::policy::{Deed, Verdict};
use crate::ssh::{Lane, Pool, Target};
use crate::sync::{self, Lock};
use crate::transfer::PathGuard;
use twins::Twins;

/// What a specification does on the job's own server, and on each that it copies from.
pub fn deeds(spec: &Spec, steps: Range<usize>) -> Vec<(Side, Deed)> {
    let deed = || Deed::of_tool(spec.tool.as_deref());
    match &spec.work {
        Work::Commands(commands) => vec![(Side::Target, deed().running(commands, steps))],
        Work::Transfer(transfer) => {
            let sources =
                transfer.pairs.iter().map(|pair| &pair.source.side).filter(|it| matches!(it, Side::Server(_)));
            let sides: indexmap::IndexSet<_> = [&Side::Target].into_iter().chain(sources).collect();
            sides.into_iter().map(|side| (side.clone(), deed().copying(transfer, side))).collect()
        }
        Work::Permit { .. } => Vec::new(),
    }
}

pub fn judge(setup: &Setup, alias: &str, twins: &[String], deed: &Deed) -> Verdict {
    let of_twin = |twin: &String| setup.bench(twin).judge(deed).within(msg!("place-twin", alias = alias, twin = twin));
    let of_all = || setup.bench(alias).judge(deed).and(|| Verdict::strictest(twins.iter().map(of_twin)));
    sync::without_blocking_others(deed.is_long, of_all)
}

pub fn request(setup: &Setup, reason: Message, endpoints: String) -> Approval {
    let expires_at = later(now(), setup.config.policy.approval_expires);
    Approval { reason, endpoints, expires_at, ticket: Uuid::new_v4(), by: None }
}

/// The accounts and addresses that the job would use. An approval holds for these alone.
pub async fn endpoints(setup: &Setup, alias: &str, deeds: &[(Side, Deed)]) -> Result<String> {
    let mut found = Vec::new();
    for (side, _) in deeds {
        let server = setup.inventory.resolve(side.alias(alias)).await?;
        found.push(format!("{}@{}", server.user, server.address()));
    }
    Ok(found.join(" ← "))
}

pub enum Clearance {
    Go(Option<PathGuard>),
    Ask(Approval),
}

/// The part of the policy that needs to ask servers.
pub struct Guard {
    pool: Arc<Pool>,
    commander: Arc<Commander>,
    twins: Mutex<Option<Arc<Twins>>>,
}

impl Guard {
    pub fn new(pool: Arc<Pool>, commander: Arc<Commander>) -> Self {
        Self { pool, commander, twins: Mutex::default() }
    }

    /// With a lane it connects first, so that the server's own host key counts.
    pub async fn twins(&self, setup: &Arc<Setup>, target: &Target, lane: Option<Lane>) -> Result<Vec<String>> {
        let twins = self.twins_in(setup);
        if !twins.may_matter(&target.server.alias) {
            return Ok(Vec::new());
        }
        let shown = match lane {
            Some(lane) => self.pool.reach(target, lane).await?,
            None => None,
        };
        Box::pin(twins.of(target, shown, &self.pool)).await
    }

    pub fn twins_in(&self, setup: &Arc<Setup>) -> Arc<Twins> {
        let mut kept = self.twins.locked();
        kept.take_if(|twins| !Arc::ptr_eq(&twins.setup, setup));
        kept.get_or_insert_with(|| Arc::new(Twins::new(setup.clone()))).clone()
    }

    /// Fails if the rules as they now stand refuse what the job is about to do.
    pub async fn clear(&self, setup: &Arc<Setup>, job: &Job, spec: &Spec, target: &Target) -> Result<Clearance> {
        let next = job.steps().len();
        let mut deeds = deeds(spec, if job.status == Status::Running { next..next + 1 } else { 0..usize::MAX });
        let (mut verdict, mut sides) = (Verdict::Allow, Vec::new());
        for (side, deed) in &mut deeds {
            let alias = side.alias(&job.alias);
            setup.check_scope(spec.token.as_deref(), alias)?;
            // What the server's own rules refuse needs no connection.
            verdict = verdict.and(|| judge(setup, alias, &[], deed)).unless_denied()?;
            let target = Target { server: setup.inventory.resolve(alias).await?, ..target.clone() };
            let lane = if job.kind == Kind::Transfer { Lane::Bulk } else { Lane::Command };
            let twins = self.twins(setup, &target, Some(lane)).await?;
            let touches = deed.touches.len();
            self.resolve_homes(setup, &target, &twins, deed).await?;
            if !twins.is_empty() || deed.touches.len() > touches {
                verdict = verdict.and(|| judge(setup, alias, &twins, deed)).unless_denied()?;
            }
            sides.push((side.clone(), [vec![alias.to_owned()], twins].concat()));
        }
        let is_approved = matches!(verdict, Verdict::Ask(_));
        if let Verdict::Ask(reason) = verdict {
            let endpoints = endpoints(setup, &job.alias, &deeds).await?;
            let holds = |given: &Approval| {
                given.by.is_some()
                    && given.endpoints == endpoints
                    && (given.expires_at > now() || !job.attempts.is_empty())
            };
            match job.status {
                _ if job.approval.as_deref().is_some_and(holds) => {}
                Status::Pending => return Ok(Clearance::Ask(request(setup, reason, endpoints))),
                _ => return Err(fail!("denied-unapproved", reason = reason)),
            }
        }
        Ok(Clearance::Go(path_guard(setup, sides, is_approved)))
    }
}

/// For each file of a transfer, once links are resolved. `None` when no rule is about paths.
pub fn path_guard(setup: &Arc<Setup>, sides: Vec<(Side, Vec<String>)>, is_approved: bool) -> Option<PathGuard> {
    let has_rules = |alias: &String| setup.bench(alias).has_path_rules();
    sides.iter().flat_map(|(_, aliases)| aliases).any(has_rules).then_some(())?;
    let setup = setup.clone();
    Some(Arc::new(move |side, spellings, usage| {
        let aliases = sides.iter().filter(|(known, _)| known == side).flat_map(|(_, aliases)| aliases);
        match Verdict::strictest(aliases.map(|alias| setup.bench(alias).path(spellings, usage, true)))
            .unless_denied()?
        {
            Verdict::Ask(reason) if !is_approved => Err(fail!("denied-unapproved", reason = reason)),
            _ => Ok(()),
        }
    }))
}
