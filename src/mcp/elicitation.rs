//! Asking the client's person for an approval, in both forms of the protocol.

use rmcp::model::{
    CallToolRequestParams, ClientResult, ElicitRequest, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, ServerRequest,
};
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Context;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::{harmless, msg};
use crate::masks;
use crate::pipeline::approval::{self, Request};
use crate::pipeline::{Call, Role};
use crate::store::Topic;

const KEY: &str = "approval";
/// A dialog might cut a longer request, and nobody may approve what they were not shown.
const LONGEST_REQUEST: usize = 4000;

pub fn is_offered(call: &Call, context: &Context) -> bool {
    let config = &call.setup.config;
    let token = call.caller.token.as_ref().map(|name| config.http.tokens.get(name).is_some_and(|it| it.elicitation));
    let elicitation = || context.client_capabilities()?.elicitation.clone();
    config.policy.elicitation
        && call.caller.role == Role::Agent
        && token != Some(false)
        && elicitation().is_some_and(|offered| offered.form.is_some() || offered.url.is_none())
}

pub async fn request(call: &Call, id: Uuid) -> Result<Option<Request>> {
    let request = approval::request(call, &call.app.store.get(id).await?).await?;
    Ok(request.filter(|request| request.text.len() <= LONGEST_REQUEST))
}

fn form(call: &Call, request: &Request) -> Result<ElicitRequest> {
    let mut message =
        format!("{}\n\n{}", call.say(&msg!("approval-question", reason = request.reason.clone())), request.text);
    masks::current().hide(&mut message);
    let choice = json!({"type": "boolean", "title": call.say(&msg!("approval-choice"))});
    let schema = json!({"type": "object", "properties": {"approve": choice}, "required": ["approve"]});
    let parameters = json!({"mode": "form", "message": harmless(&message), "requestedSchema": schema});
    serde_json::from_value(parameters).map(ElicitRequest::new).map_err(Error::internal)
}

/// A dialog that was dismissed decides nothing.
async fn carry_out(call: &Call, request: &Request, answer: ElicitResult) -> Result<()> {
    let choice = answer.content.as_ref().and_then(|content| content["approve"].as_bool());
    let is_granted = match (answer.action, choice) {
        (ElicitationAction::Accept, Some(choice)) => choice,
        (ElicitationAction::Decline, _) => false,
        _ => return Ok(()),
    };
    match approval::decide(call, request, format!("elicitation:{}", call.caller.kind()), is_granted, None).await {
        Err(late) if late.code() == Code::NotAwaitingApproval => Ok(()),
        decided => decided,
    }
}

/// Up to 2025-11-25. Returns once the person has answered, or the request has been decided otherwise.
pub async fn ask(call: &Call, request: &Request, context: &Context) -> Result<()> {
    let mut changes = call.app.store.signals().listen(Topic::State(request.id));
    let decided_elsewhere = async {
        while self::request(call, request.id).await.is_ok_and(|now| now.is_some_and(|now| now.seal == request.seal)) {
            changes.raised().await;
        }
    };
    tokio::select! {
        answer = context.peer.send_request(ServerRequest::ElicitRequest(form(call, request)?)) => match answer {
            Ok(ClientResult::ElicitResult(answer)) => carry_out(call, request, answer).await,
            _ => Ok(()),
        },
        () = decided_elsewhere => Ok(()),
    }
}

/// Ties an answer to this request and this call. The request's seal is secret, and changes once it is decided.
fn proof(request: &Request, asked: &CallToolRequestParams) -> String {
    let mut arguments = json!(asked.arguments);
    arguments.sort_all_objects();
    hex::encode(Sha256::digest(format!("{} {} {arguments}", request.seal, asked.name)))
}

/// From 2026-07-28: the client asks its person, then makes the call again with the answer.
pub fn input_required(call: &Call, request: &Request, asked: &CallToolRequestParams) -> Result<InputRequiredResult> {
    let requests = [(KEY.to_owned(), InputRequest::Elicitation(form(call, request)?))];
    Ok(InputRequiredResult::new(Some(requests.into()), Some(format!("{}.{}", request.id, proof(request, asked)))))
}

/// Returns the id of the job or batch that the first call made.
pub async fn take_answer(call: &Call, state: &str, asked: &CallToolRequestParams) -> Result<Uuid> {
    let read = state.split_once('.').and_then(|(id, proof)| Some((id.parse::<Uuid>().ok()?, proof)));
    let (id, given) = read.ok_or_else(|| fail!("denied-request_state"))?;
    let answer = asked.input_responses.as_ref().and_then(|all| serde_json::from_value(all.get(KEY)?.clone()).ok());
    match (request(call, id).await?, answer) {
        (Some(request), _) if proof(&request, asked) != given => Err(fail!("denied-request_state")),
        (Some(request), Some(answer)) => carry_out(call, &request, answer).await.map(|()| id),
        _ => Ok(id),
    }
}
