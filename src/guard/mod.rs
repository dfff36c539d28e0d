//! Applying the policy to work on real servers: at submission, and again at each launch.

mod homes;
mod same_host;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use uuid::Uuid;

use crate::error::{Result, fail};
use crate::exec::CommandExecutor;
use crate::i18n::{Message, msg};
use crate::inventory::setup::Setup;
use crate::model::job::{Approval, Job, Kind, Status};
use crate::model::spec::{Author, Side, Spec, Work};
use crate::model::{later, now};
use crate::policy::{Action, Verdict};
use crate::ssh::{ConnectionKind, Pool, Target};
use crate::sync::{self, Lock};
use crate::transfer::PathGuard;
use same_host::SameHostAliases;

/// What a specification does on the job's own server, and on each that it copies from.
pub fn actions(spec: &Spec, steps: Range<usize>) -> Vec<(Side, Action)> {
    let action = || Action { is_trusted: spec.author == Author::RunbookFile, ..Action::of_tool(spec.tool.as_deref()) };
    match &spec.work {
        Work::Commands(commands) => vec![(Side::Target, action().running(commands, steps))],
        Work::Transfer(transfer) => {
            let sources =
                transfer.pairs.iter().map(|pair| &pair.source.side).filter(|it| matches!(it, Side::Server(_)));
            let sides: indexmap::IndexSet<_> = [&Side::Target].into_iter().chain(sources).collect();
            sides.into_iter().map(|side| (side.clone(), action().copying(transfer, side))).collect()
        }
        Work::Edit(edit) => vec![(Side::Target, action().editing(edit))],
        // Its steps are judged one by one.
        Work::Runbook(_) => vec![(Side::Target, Action::of_tool(spec.tool.as_deref()))],
        Work::Permit { .. } | Work::Unrendered | Work::Question(_) => Vec::new(),
    }
}

pub fn judge(setup: &Setup, alias: &str, same_host: &[String], action: &Action) -> Verdict {
    let of_other_alias = |other_alias: &String| {
        setup.rules_for(other_alias).trusting(action.is_trusted).judge(action).within(msg!(
            "place-twin",
            alias = alias,
            twin = other_alias
        ))
    };
    let of_all = || {
        setup
            .rules_for(alias)
            .trusting(action.is_trusted)
            .judge(action)
            .and(|| Verdict::strictest(same_host.iter().map(of_other_alias)))
    };
    sync::without_blocking_others(action.is_long, of_all)
}

pub fn request(setup: &Setup, reason: Message, endpoints: String) -> Approval {
    let expires_at = later(now(), setup.config.policy.approval_expires);
    Approval { reason, endpoints, expires_at, ticket: Uuid::new_v4(), by: None }
}

/// The accounts and addresses that the job would use. An approval holds for these alone.
pub async fn endpoints(setup: &Setup, alias: &str, actions: &[(Side, Action)]) -> Result<String> {
    let mut found = Vec::new();
    for (side, _) in actions {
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
    command_executor: Arc<CommandExecutor>,
    same_host: Mutex<Option<Arc<SameHostAliases>>>,
}

impl Guard {
    pub fn new(pool: Arc<Pool>, command_executor: Arc<CommandExecutor>) -> Self {
        Self { pool, command_executor, same_host: Mutex::default() }
    }

    /// With a kind of connection it connects first, so that the server's own host key counts.
    pub async fn same_host(
        &self,
        setup: &Arc<Setup>,
        target: &Target,
        connection_kind: Option<ConnectionKind>,
    ) -> Result<Vec<String>> {
        let same_host = self.same_host_index(setup);
        if !same_host.may_matter(&target.server.alias) {
            return Ok(Vec::new());
        }
        let shown = match connection_kind {
            Some(connection_kind) => self.pool.reach(target, connection_kind).await?,
            None => None,
        };
        Box::pin(same_host.of(target, shown, &self.pool)).await
    }

    pub fn same_host_index(&self, setup: &Arc<Setup>) -> Arc<SameHostAliases> {
        let mut kept = self.same_host.locked();
        kept.take_if(|same_host| !Arc::ptr_eq(&same_host.setup, setup));
        kept.get_or_insert_with(|| Arc::new(SameHostAliases::new(setup.clone()))).clone()
    }

    /// Fails if the rules as they now stand refuse what the job is about to do.
    pub async fn clear(&self, setup: &Arc<Setup>, job: &Job, spec: &Spec, target: &Target) -> Result<Clearance> {
        let next = job.steps().len();
        let mut actions = actions(spec, if job.status == Status::Running { next..next + 1 } else { 0..usize::MAX });
        let mut verdict = Verdict::Allow;
        let mut sides = Vec::new();
        for (side, action) in &mut actions {
            let alias = side.alias(&job.alias);
            setup.check_scope(spec.token.as_deref(), alias)?;
            // What the server's own rules refuse needs no connection.
            verdict = verdict.and(|| judge(setup, alias, &[], action)).unless_denied()?;
            let target = Target { server: setup.inventory.resolve(alias).await?, ..target.clone() };
            let connection_kind = if matches!(job.kind, Kind::Transfer | Kind::Edit) {
                ConnectionKind::Bulk
            } else {
                ConnectionKind::Command
            };
            let same_host = self.same_host(setup, &target, Some(connection_kind)).await?;
            let touches = action.touches.len();
            self.resolve_homes(setup, &target, &same_host, action).await?;
            if !same_host.is_empty() || action.touches.len() > touches {
                verdict = verdict.and(|| judge(setup, alias, &same_host, action)).unless_denied()?;
            }
            sides.push((side.clone(), [vec![alias.to_owned()], same_host].concat()));
        }
        let is_approved = matches!(verdict, Verdict::Ask(_));
        if let Verdict::Ask(reason) = verdict {
            let endpoints = endpoints(setup, &job.alias, &actions).await?;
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
        Ok(Clearance::Go(path_guard(setup, sides, is_approved, spec.author == Author::RunbookFile)))
    }
}

/// For each file of a transfer, once links are resolved. `None` when no rule is about paths.
pub fn path_guard(
    setup: &Arc<Setup>,
    sides: Vec<(Side, Vec<String>)>,
    is_approved: bool,
    is_trusted: bool,
) -> Option<PathGuard> {
    let has_rules = |alias: &String| setup.rules_for(alias).has_path_rules();
    sides.iter().flat_map(|(_, aliases)| aliases).any(has_rules).then_some(())?;
    let setup = setup.clone();
    Some(Arc::new(move |side, spellings, usage| {
        let aliases = sides.iter().filter(|(known, _)| known == side).flat_map(|(_, aliases)| aliases);
        match Verdict::strictest(
            aliases.map(|alias| setup.rules_for(alias).trusting(is_trusted).path(spellings, usage, true)),
        )
        .unless_denied()?
        {
            Verdict::Ask(reason) if !is_approved => Err(fail!("denied-unapproved", reason = reason)),
            _ => Ok(()),
        }
    }))
}
