//! What a call can see and reach. Every way to a server or a stored job goes through here.

use std::collections::HashSet;

use uuid::Uuid;

use super::arguments::Names;
use super::{Call, Role};
use crate::error::{Result, fail, nearest};
use crate::guard;
use crate::inventory::Selection;
use crate::model::batch::Batch;
use crate::model::documents::Document;
use crate::model::job::{Job, NO_SERVER, Status};
use crate::policy::{Action, Verdict};
use crate::ssh::{ConnectionKind, Target};
use crate::store::{Arguments, Found, Scope};
use crate::sync::Lock;

/// How many ids a token's prefix is compared with.
const MOST_CANDIDATES: usize = 1000;

impl Call {
    /// The servers that it is limited to, if it is.
    pub fn scope(&self) -> Option<&HashSet<String>> {
        self.setup.scope(self.caller.token.as_deref()).ok().flatten()
    }

    pub fn sees_server(&self, alias: &str) -> bool {
        self.scope().is_none_or(|scope| scope.contains(alias))
    }

    /// For what concerns every server.
    pub fn check_unlimited(&self) -> Result<()> {
        let tool = self.audited.tool.as_deref().unwrap_or_default();
        self.scope().map_or(Ok(()), |_| Err(fail!("denied-shared_records", tool = tool)))
    }

    pub async fn document<T: Document>(&self, name: &str) -> Result<T> {
        let store = &self.app.store;
        if let Some(document) = store.document(name).await? {
            return Ok(document);
        }
        let names = if self.scope().is_none() { store.document_names::<T>().await? } else { Vec::new() };
        Err(fail!("unknown_name", name = name, nearest = nearest(name, names.iter().map(String::as_str), 3)))
    }

    /// A batch is seen only whole.
    pub async fn sees(&self, found: &Found) -> bool {
        if self.is_limited_to_runs() && !self.is_of_a_runbook_file(found).await {
            return false;
        } else if self.scope().is_none() {
            return true;
        }
        let Ok(jobs) = self.members(found, &Status::ALL).await else { return false };
        for job in &jobs {
            if !self.sees_job(job).await {
                return false;
            }
        }
        true
    }

    /// A job with no server of its own, such as a call's approval, goes by the servers that it is about.
    pub async fn sees_job(&self, job: &Job) -> bool {
        if job.alias != NO_SERVER || self.scope().is_none() {
            return self.sees_server(&job.alias);
        }
        let Ok(spec) = self.app.store.spec(job).await else { return false };
        let servers: Vec<_> = job.servers().chain(spec.other_servers()).collect();
        let is_covered =
            (job.run_id().is_some() || !servers.is_empty()) && servers.iter().all(|it| self.sees_server(it));
        spec.token == self.caller.token || (self.caller.role.is_person() && is_covered)
    }

    /// The values of `alias` that a job within its scope can have, if it has a scope. `sees_job` has the last word.
    pub fn visible_aliases(&self) -> Option<HashSet<String>> {
        let of_people = self.caller.role.is_person().then(|| NO_SERVER.to_owned());
        Some(self.scope()?.iter().cloned().chain(of_people).collect())
    }

    /// For what only the holder of the whole daemon may do.
    pub fn check_full_operator(&self, request: &str) -> Result<()> {
        if self.caller.role != Role::Operator {
            return Err(fail!("denied-role", role = self.caller.role.name(), name = request));
        }
        self.scope().map_or(Ok(()), |_| Err(fail!("denied-shared_records", tool = request)))
    }

    async fn is_of_a_runbook_file(&self, found: &Found) -> bool {
        let run = match found {
            Found::Job(job) => job.run_id(),
            Found::Batch(batch) => Some(batch.id),
        };
        let Some(run) = run else { return false };
        self.app
            .store
            .get(run)
            .await
            .and_then(Found::into_batch)
            .is_ok_and(|run| run.run.is_some_and(|it| it.is_from_file))
    }

    /// For a server's job in a run.
    pub async fn current_step(&self, server: &Job) -> Option<Job> {
        self.app.store.job(server.run.as_ref()?.current?.job_id(server.id)).await.ok()
    }

    /// `None` when it is unknown, or out of the call's scope.
    pub async fn visible(&self, id: Uuid) -> Option<Found> {
        let found = self.app.store.get(id).await.ok()?;
        self.sees(&found).await.then_some(found)
    }

    /// For a token, a group or a glob stands for those of its members that the token has.
    pub fn select(&self, selectors: &[String]) -> Result<Selection> {
        let selected = self.setup.inventory.select(selectors, self.caller.role == Role::Operator);
        let Some(scope) = self.scope() else { return selected };
        // The same answer whether it exists or not, and no suggestion of other names.
        let outside = |alias: &str| fail!("denied-scope", alias = alias);
        let mut selection = selected.map_err(|_| outside(&selectors.join(",")))?;
        let mut named = self.setup.inventory.terms(selectors);
        if let Some(alias) =
            named.find(|name| self.setup.inventory.entries.contains_key(*name) && !scope.contains(*name))
        {
            return Err(outside(alias));
        }
        selection.aliases.retain(|alias| scope.contains(alias));
        if selection.aliases.is_empty() { Err(outside(&selectors.join(","))) } else { Ok(selection) }
    }

    /// A list gives a batch, even a list of one.
    pub fn targets(&self, names: &Names) -> Result<Selection> {
        let selection = self.select(names.as_slice())?;
        Ok(Selection { single: selection.single && matches!(names, Names::One(_)), ..selection })
    }

    /// For the operator's methods, and for what the policy has judged already.
    pub async fn unguarded_target(&self, alias: &str) -> Result<Target> {
        Ok(Target {
            server: self.setup.inventory.resolve(alias).await?,
            agent: self.agent_socket(),
            is_scheduled: false,
        })
    }

    pub fn one_server(&self, name: &str, typed: &str) -> Result<String> {
        let selection = self.select(&[typed.to_owned()])?;
        let [alias] = selection.aliases.try_into().map_err(|_| fail!("bad_argument-one_server", name = name))?;
        Ok(alias)
    }

    /// For a tool that starts no job. Where a rule asks, the pipeline answers the error by getting an approval.
    pub fn enforce(&self, verdict: Verdict) -> Result<()> {
        match verdict.unless_denied()? {
            Verdict::Ask(reason) if !self.is_approved => Err(fail!("denied-unapproved", reason = reason)),
            _ => Ok(()),
        }
    }

    /// The way to a server for a tool that starts no job.
    pub async fn target(
        &self,
        alias: &str,
        connection_kind: ConnectionKind,
        action: impl FnOnce(Action) -> Action,
    ) -> Result<Target> {
        Ok(self.target_and_same_host(alias, connection_kind, action).await?.0)
    }

    pub async fn target_and_same_host(
        &self,
        alias: &str,
        connection_kind: ConnectionKind,
        action: impl FnOnce(Action) -> Action,
    ) -> Result<(Target, Vec<String>)> {
        self.setup.check_scope(self.caller.token.as_deref(), alias)?;
        self.reached.locked().insert(alias.to_owned());
        let tool = self.audited.tool.as_deref().filter(|_| self.audited.is_ruled);
        let mut action = action(Action::of_tool(tool));
        guard::judge(&self.setup, alias, &[], &action).unless_denied()?;
        let target = self.unguarded_target(alias).await?;
        let same_host = self.app.guard.same_host(&self.setup, &target, Some(connection_kind)).await?;
        self.app.guard.resolve_homes(&self.setup, &target, &same_host, &mut action).await?;
        self.enforce(guard::judge(&self.setup, alias, &same_host, &action)).map(|()| (target, same_host))
    }

    /// Takes the id of a job or a batch, or a unique start of one.
    pub async fn find(&self, typed: &str) -> Result<Found> {
        let ids = match Uuid::try_parse(typed) {
            Ok(id) => vec![id],
            Err(_) if typed.contains(char::is_alphanumeric) => self.ids_starting(typed, 3).await?,
            Err(_) => Vec::new(),
        };
        let found = match ids[..] {
            [id] => self.app.store.get(id).await?,
            [] => return Err(fail!("unknown_id", id = typed)),
            _ => return Err(fail!("ambiguous_id", id = typed, matches = ids)),
        };
        if !self.sees(&found).await {
            return Err(fail!("unknown_id", id = typed));
        }
        match &found {
            Found::Job(job) => self.keep_while_connected(job.run_id().or(job.batch).unwrap_or(job.id)),
            Found::Batch(batch) => self.keep_while_connected(batch.id),
        }
        Ok(found)
    }

    /// For a tool that logs in nowhere: the `deny_tools` and `ask_tools` of the servers that it is about.
    pub async fn judge_subject(&self, tool: &str, arguments: &Arguments) -> Result<Verdict> {
        let policy = &self.setup.config.policy;
        let mut servers = self.named_servers();
        let has_rules = policy.scoped.iter().any(|scoped| !scoped.rules.tools.is_empty());
        let id = ["id", "task_id", "batch_id"].iter().find_map(|name| arguments.get(*name)?.as_str());
        if let Some(id) = id.filter(|_| has_rules || tool == "task_cancel")
            && let Ok(found) = self.find(id).await
        {
            servers.extend(self.members(&found, &Status::ALL).await?.into_iter().map(|job| job.alias));
            self.reached.locked().extend(servers.clone());
        }
        Ok(Verdict::strictest(
            servers.iter().filter(|_| has_rules).map(|alias| self.setup.rules_for(alias).named_tool(tool)),
        ))
    }

    pub async fn one_job(&self, id: &str) -> Result<Job> {
        match self.find(id).await? {
            Found::Job(job) => Ok(*job),
            Found::Batch(batch) => Err(fail!("bad_argument-batch", id = batch.id)),
        }
    }

    pub async fn one_batch(&self, id: &str) -> Result<Batch> {
        self.find(id).await?.into_batch()
    }

    pub async fn members(&self, found: &Found, statuses: &[Status]) -> Result<Vec<Job>> {
        match found {
            Found::Job(job) => Ok(Vec::from_iter(statuses.contains(&job.status).then(|| (**job).clone()))),
            Found::Batch(batch) => self.app.store.all(&Scope::Batch(batch.id), statuses).await,
        }
    }

    pub async fn ids_starting(&self, typed: &str, limit: usize) -> Result<Vec<Uuid>> {
        if self.scope().is_none() && !self.is_limited_to_runs() {
            let mut ids = self.app.store.ids_starting(typed, limit).await?;
            ids.truncate(limit);
            return Ok(ids);
        }
        let mut ids = Vec::new();
        for id in self.app.store.ids_starting(typed, MOST_CANDIDATES).await? {
            if ids.len() < limit && self.visible(id).await.is_some() {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    /// Of servers and groups.
    pub fn names_starting<'a>(&'a self, typed: &'a str) -> impl Iterator<Item = String> + 'a {
        let inventory = &self.setup.inventory;
        let groups = inventory.groups.iter().filter(|(_, members)| members.iter().any(|alias| self.sees_server(alias)));
        let servers = inventory.entries.keys().filter(|alias| self.sees_server(alias)).cloned();
        servers.chain(groups.map(|(name, _)| format!("group:{name}"))).filter(move |name| name.starts_with(typed))
    }
}
